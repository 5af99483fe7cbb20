//! Prints a command's result on standard output. No text in it can control the terminal.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

use crate::process::text::{escape_controls, one_line};

/// The values of `--output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
    Yaml,
}

/// The same, for a command whose table has a longer form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum WideOutput {
    Table,
    Wide,
    Json,
    Yaml,
}

impl From<WideOutput> for Output {
    fn from(format: WideOutput) -> Self {
        match format {
            WideOutput::Table | WideOutput::Wide => Self::Table,
            WideOutput::Json => Self::Json,
            WideOutput::Yaml => Self::Yaml,
        }
    }
}

/// Prints `result` in this format.
pub fn print(
    format: Output,
    result: &impl Serialize,
    table: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>,
) -> io::Result<()> {
    print_with(|out| match format {
        Output::Table => table(out),
        Output::Json => writeln!(out, "{}", escape_controls(serde_json::to_string_pretty(result)?)),
        Output::Yaml => {
            let text = serde_saphyr::to_string(result).map_err(io::Error::other)?;
            write!(out, "{}", escape_controls(text))
        }
    })
}

/// Prints what `write` writes. A reader that has gone away, as `head` does, is no error.
pub fn print_with(
    write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes one row for a `TabWriter`. The last cell should not be empty, or the line ends in spaces.
pub fn write_row(table: &mut impl Write, cells: &[&str]) -> io::Result<()> {
    writeln!(table, "{}", cells.iter().map(|it| one_line(it)).collect::<Vec<_>>().join("\t"))
}
