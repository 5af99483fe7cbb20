//! Shows on standard error what a drain is waiting for: live lines on a terminal, and otherwise a
//! line for each change.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::waits::Awaited;
use crate::model::text::one_line;

pub enum Display {
    Live(ProgressBar),
    /// With the lines that held at the last look.
    Plain(HashSet<String>),
}

impl Display {
    pub fn start() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed} {msg}").expect("a valid template");
        let bar = ProgressBar::no_length().with_style(style);
        if io::stderr().is_terminal() && !bar.is_hidden() {
            Self::Live(bar)
        } else {
            Self::Plain(HashSet::new())
        }
    }

    /// A line that stays.
    pub fn say(&self, line: &str) {
        match self {
            Self::Live(bar) => bar.println(one_line(line)),
            Self::Plain(_) => write_line(&one_line(line)),
        }
    }

    pub fn show(&mut self, heading: &str, awaited: &[Awaited]) {
        let lines = awaited.iter().map(|it| one_line(&format!("{}: {}", it.subject, it.reason)));
        let lines: Vec<String> =
            [one_line(heading)].into_iter().chain(lines.map(|it| format!("  {it}"))).collect();
        match self {
            Self::Live(bar) => {
                bar.set_message(lines.join("\n"));
                bar.tick();
            }
            Self::Plain(shown) => {
                lines.iter().filter(|it| !shown.contains(*it)).for_each(|it| write_line(it));
                *shown = lines.into_iter().collect();
            }
        }
    }

    /// Takes the live lines away.
    pub fn clear(&mut self) {
        if let Self::Live(bar) = self {
            bar.finish_and_clear();
        }
        *self = Self::start();
    }
}

fn write_line(line: &str) {
    // The drain does not depend on anyone reading this.
    let _ = writeln!(io::stderr(), "{line}");
}
