//! Prints a command's result on standard output.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

/// The values of `--output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
    Yaml,
}

/// Prints `result` in this format. A reader that has gone away, as `head` does, is no error.
pub fn print(
    format: Output,
    result: &impl Serialize,
    table: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = match format {
        Output::Table => table(&mut out),
        Output::Json => writeln!(out, "{}", serde_json::to_string_pretty(result)?),
        Output::Yaml => {
            write!(out, "{}", serde_saphyr::to_string(result).map_err(io::Error::other)?)
        }
    };
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
