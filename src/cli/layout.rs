//! Makes tables and paragraphs fit a terminal.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
    time::Duration,
};

use textwrap::{Options, WordSplitter, core::display_width};

use crate::model::text::whole_line;

pub const WIDTH: usize = 120;

const GAP: usize = 2;
/// The other columns are shortened to leave the last one this much, if it needs that.
const LEAST_FOR_LAST: usize = 28;

/// Rows under a heading. The last column is for sentences.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(heading: &[&str]) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.push(heading);
        table
    }

    pub fn push(&mut self, cells: &[&str]) {
        let cell = |text: &&str| if text.is_empty() { "-".to_owned() } else { whole_line(text) };
        self.rows.push(cells.iter().map(cell).collect());
    }

    /// Takes the column with this heading out.
    pub fn remove(&mut self, heading: &str) {
        if let Some(column) = self.rows[0].iter().position(|it| it == heading) {
            self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }

    /// Takes these columns out, one after another, while the table is too wide.
    pub fn remove_to_fit(&mut self, headings: &[&str]) {
        for heading in headings {
            if self.widths().iter().map(|it| it + GAP).sum::<usize>() > WIDTH + GAP {
                self.remove(heading);
            }
        }
    }

    fn widths(&self) -> Vec<usize> {
        let width_of = |column: usize| self.rows.iter().map(|it| display_width(&it[column])).max();
        (0..self.rows[0].len()).filter_map(width_of).collect()
    }

    /// Unless it may be `wide`, the last column is wrapped and the widest others are shortened.
    pub fn write(&self, out: &mut impl Write, wide: bool) -> io::Result<()> {
        let mut widths = self.widths();
        let last = widths.pop().unwrap_or_default();
        let indent = |widths: &[usize]| widths.iter().map(|it| it + GAP).sum::<usize>();
        while !wide
            && indent(&widths) + last.min(LEAST_FOR_LAST) > WIDTH
            && let Some(widest) = widths.iter_mut().max()
        {
            *widest -= 1;
        }
        let indent = indent(&widths);
        let room = if wide { last } else { WIDTH - indent };
        for row in &self.rows {
            for (cell, &width) in row.iter().zip(&widths) {
                write!(out, "{:1$}", shortened(cell, width), width + GAP)?;
            }
            let lines = textwrap::wrap(&row[widths.len()], wrapping(room));
            writeln!(out, "{}", lines.join(&format!("\n{:indent$}", "")))?;
        }
        Ok(())
    }
}

/// Sentences that are too long for a table. They stand under it, each once, and rows refer to them by number.
#[derive(Default)]
pub struct Notes {
    numbers: HashMap<String, usize>,
}

impl Notes {
    /// The cell for a row that has these sentences, of which any may be empty. A `wide` table has them in full.
    pub fn cell(&mut self, sentences: &[&str], wide: bool) -> String {
        let sentences = sentences.iter().filter(|it| !it.is_empty());
        let refer = |&sentence: &&str| {
            let next = self.numbers.len() + 1;
            if wide {
                sentence.to_owned()
            } else {
                format!("[{}]", self.numbers.entry(sentence.to_owned()).or_insert(next))
            }
        };
        sentences.map(refer).collect::<Vec<_>>().join(" ")
    }

    /// With an empty line before and after, if there are any.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        if self.numbers.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        for (number, sentence) in
            self.numbers.iter().map(|(text, number)| (number, text)).collect::<BTreeMap<_, _>>()
        {
            let mark = format!("[{number}] ");
            let indent = " ".repeat(mark.len());
            writeln!(
                out,
                "{}",
                textwrap::fill(
                    &whole_line(sentence),
                    wrapping(WIDTH).initial_indent(&mark).subsequent_indent(&indent)
                )
            )?;
        }
        writeln!(out)
    }
}

/// The first few of `names`, and how many more there are.
pub fn some_of(names: impl ExactSizeIterator<Item = impl AsRef<str>>, few: usize) -> String {
    let more = names.len().saturating_sub(few);
    let names: Vec<_> = names.take(few).map(|it| it.as_ref().to_owned()).collect();
    if more == 0 { names.join(", ") } else { format!("{} and {more} more", names.join(", ")) }
}

pub fn paragraph(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "{}", textwrap::fill(&whole_line(text), wrapping(WIDTH)))
}

/// A long name loses its domain, which a cloud gives all its nodes, unless the table is `wide`.
pub fn node_name(name: &str, wide: bool) -> String {
    match name.split_once('.') {
        Some((host, domain)) if !wide && host.len() >= 8 && domain.len() >= 12 => {
            format!("{host}…")
        }
        _ => name.to_owned(),
    }
}

/// Like `1h 5m`.
pub fn span(seconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(seconds)).to_string()
}

/// Names are full of hyphens, and stay whole where they can.
fn wrapping<'a>(width: usize) -> Options<'a> {
    Options::new(width).word_splitter(WordSplitter::NoHyphenation)
}

/// Names of one workload or pool differ at their ends, so the middle goes.
fn shortened(text: &str, width: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= width {
        return text.to_owned();
    }
    let tail = letters.len() - width / 2;
    letters[..(width - 1) / 2].iter().chain(&['…']).chain(&letters[tail..]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(wide: bool) -> String {
        let mut table = Table::new(&["POD", "NODE", "REASON"]);
        table.push(&[&format!("a{}z", "-".repeat(250)), "", &"some words ".repeat(9)]);
        table.push(&["b\x1b[2J", "node", &"x".repeat(40)]);
        let mut out = Vec::new();
        table.write(&mut out, wide).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_table_fits_whatever_is_in_it_and_loses_no_word_of_a_reason() {
        let text = written(false);
        assert_eq!(text.lines().map(|it| it.chars().count()).max(), Some(WIDTH), "{text}");
        assert_eq!((text.matches("words").count(), text.matches('x').count()), (9, 40));
        assert!(text.contains("\na--") && text.contains("-…-") && text.contains("-z  -  "));
        assert!(!text.contains('\x1b'));
    }

    #[test]
    fn a_wide_table_has_one_whole_line_for_each_row() {
        let text = written(true);
        assert!(text.lines().count() == 3 && !text.contains('…'), "{text}");
    }
}
