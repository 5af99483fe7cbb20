//! Prints a command's result on standard output. No text in it can control the terminal.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

use crate::model::text::{escape_controls, one_line, whole_line};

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
        Output::Json => writeln!(out, "{}", json(result)?),
        Output::Yaml => write!(out, "{}", yaml(result)?),
    })
}

/// Prints a result that begins with a list too long to hold, in JSON or YAML, an item at a time.
pub struct ListWriter<'a, W> {
    out: &'a mut W,
    is_json: bool,
    is_empty: bool,
}

impl<'a, W: Write> ListWriter<'a, W> {
    pub fn begin(out: &'a mut W, format: Output, key: &str) -> io::Result<Self> {
        let is_json = format == Output::Json;
        if is_json { write!(out, "{{\n  \"{key}\": [") } else { write!(out, "{key}:") }?;
        Ok(Self { out, is_json, is_empty: true })
    }

    pub fn push(&mut self, item: &impl Serialize) -> io::Result<()> {
        let is_first = std::mem::replace(&mut self.is_empty, false);
        if self.is_json {
            write!(
                self.out,
                "{}\n    {}",
                if is_first { "" } else { "," },
                json(item)?.replace('\n', "\n    ")
            )
        } else {
            write!(self.out, "{}{}", if is_first { "\n" } else { "" }, yaml(&[item])?)
        }
    }

    /// `rest` serializes as the other fields, of which there may be none.
    pub fn end(self, rest: &impl Serialize) -> io::Result<()> {
        let fields = json(rest)?;
        let fields = fields.strip_prefix("{\n").and_then(|it| it.strip_suffix("\n}"));
        if self.is_json {
            let rest = fields.map(|it| format!(",\n{it}")).unwrap_or_default();
            writeln!(self.out, "{}]{rest}\n}}", if self.is_empty { "" } else { "\n  " })
        } else {
            let rest = fields.map(|_| yaml(rest)).transpose()?.unwrap_or_default();
            write!(self.out, "{}{rest}", if self.is_empty { " []\n" } else { "" })
        }
    }
}

fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(escape_controls(serde_json::to_string_pretty(value)?))
}

fn yaml(value: &impl Serialize) -> io::Result<String> {
    serde_saphyr::to_string(value).map(escape_controls).map_err(io::Error::other)
}

/// Says something on standard error that does not change the result.
pub fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", one_line(text));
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
    writeln!(table, "{}", cells.iter().map(|it| whole_line(it)).collect::<Vec<_>>().join("\t"))
}
