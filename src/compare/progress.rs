//! The live line of counts, on standard error.

use std::io::{self, IsTerminal, Write};

/// Redraws one line on a terminal. Elsewhere it writes a line for each change of the counts.
pub struct Progress {
    terminal: bool,
    shown: String,
}

impl Progress {
    pub fn new() -> Self {
        Self { terminal: io::stderr().is_terminal(), shown: String::new() }
    }

    pub fn show(&mut self, counts: &str, seconds_left: u64) {
        let line = if self.terminal {
            format!("\r{seconds_left}s left: {counts}\x1b[K")
        } else {
            format!("{counts}\n")
        };
        if line != self.shown {
            // The report does not depend on anyone reading this.
            let _ = io::stderr().write_all(line.as_bytes());
            self.shown = line;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}
