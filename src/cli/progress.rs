//! A live line on standard error.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use crate::model::text::one_line;

/// A task that is over sooner shows nothing.
const REDRAW: Duration = Duration::from_millis(250);

/// Redraws one line on a terminal, and takes it away at the end.
pub struct ProgressLine {
    terminal: bool,
    shown: String,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { terminal: io::stderr().is_terminal(), shown: String::new() }
    }

    /// Shows `counts` and the time left. With no terminal, it writes a line when the counts change.
    pub fn show(&mut self, counts: &str, seconds_left: Option<u64>) {
        if self.terminal {
            let left = seconds_left.map(|it| format!("{it}s left: ")).unwrap_or_default();
            self.redraw(&format!("{left}{counts}"));
        } else {
            self.write(format!("{counts}\n"));
        }
    }

    fn redraw(&mut self, line: &str) {
        // With the terminal's wrapping off meanwhile, a long line stays one line.
        self.write(format!("\r\x1b[?7l{line}\x1b[K\x1b[?7h"));
    }

    fn write(&mut self, line: String) {
        if line != self.shown {
            // The result does not depend on anyone reading this.
            let _ = io::stderr().write_all(line.as_bytes());
            self.shown = line;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.terminal && !self.shown.is_empty() {
            self.redraw("");
        }
    }
}

/// Shows how far a long task has got, on a terminal only.
pub struct Counter {
    progress: ProgressLine,
    drawn: Instant,
}

impl Counter {
    pub fn new() -> Self {
        Self { progress: ProgressLine::new(), drawn: Instant::now() }
    }

    /// `line` is asked only when it is time to redraw.
    pub fn show(&mut self, line: impl FnOnce() -> String) {
        if self.progress.terminal && self.drawn.elapsed() >= REDRAW {
            self.drawn = Instant::now();
            self.progress.redraw(&one_line(&line()));
        }
    }
}
