//! Placements, for people to read.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Write},
};

use tabwriter::TabWriter;

use crate::{
    cli::{
        layout::{Notes, Table, node_name, paragraph},
        output::write_row,
    },
    forecast::{fit::PlacedPod, scheduler::Schedulability},
    model::text::counted,
};

const HEADING: [&str; 5] = ["POD", "VERDICT", "NODE", "PASSING", "MESSAGE"];

/// A wide table has a row for each pod and node, so it is aligned and written in parts of this many.
const ROWS_AT_ONCE: usize = 50_000;

/// How many there are of each verdict.
#[derive(Default)]
pub struct Tally(BTreeMap<Schedulability, usize>);

/// Takes the pods one at a time.
pub struct FitTable<W: Write> {
    out: TabWriter<W>,
    /// In the cluster.
    nodes: usize,
    wide: bool,
    /// The pods, unless the table is wide.
    kept: Vec<PlacedPod>,
    unwritten_rows: usize,
    tally: Tally,
}

impl<W: Write> FitTable<W> {
    pub fn begin(out: W, nodes: usize, wide: bool) -> io::Result<Self> {
        let mut out = TabWriter::new(out);
        if wide {
            write_row(&mut out, &HEADING)?;
        }
        Ok(Self { out, nodes, wide, kept: Vec::new(), unwritten_rows: 0, tally: Tally::default() })
    }

    /// In a wide table, the nodes that refuse a pod come under it.
    pub fn push(&mut self, pod: PlacedPod) -> io::Result<()> {
        self.tally.add(pod.verdict);
        if !self.wide {
            self.kept.push(pod);
            return Ok(());
        }
        let row = self.row(&pod, &mut Notes::default());
        write_row(&mut self.out, &row.each_ref().map(|it| if it.is_empty() { "-" } else { it }))?;
        for (node, reasons) in &pod.refused {
            write_row(&mut self.out, &["", "refused", node, "", reasons])?;
        }
        self.unwritten_rows += 1 + pod.refused.len();
        if self.unwritten_rows >= ROWS_AT_ONCE {
            self.unwritten_rows = 0;
            self.out.flush()?;
        }
        Ok(())
    }

    /// `remarks` are about whole workloads.
    pub fn end(mut self, remarks: &[String]) -> io::Result<()> {
        if !self.wide {
            let (mut table, mut notes) = (Table::new(&HEADING), Notes::default());
            self.kept.sort_by_key(|it| !it.is_worrying());
            for pod in &self.kept {
                table.push(&self.row(pod, &mut notes).each_ref().map(String::as_str));
            }
            table.write(&mut self.out, false)?;
            notes.write(&mut self.out)?;
        }
        remarks.iter().try_for_each(|it| paragraph(&mut self.out, it))?;
        let pods = self.tally.0.values().sum();
        writeln!(
            self.out,
            "{}{}{}.",
            counted(pods, "pod"),
            if pods == 0 { "" } else { ": " },
            self.tally
        )?;
        self.out.flush()
    }

    fn row(&self, pod: &PlacedPod, notes: &mut Notes) -> [String; 5] {
        [
            format!("{}/{}", pod.namespace, pod.name),
            format!("{:?}", pod.verdict),
            node_name(pod.node.as_deref().unwrap_or_default(), self.wide),
            format!("{}/{}", pod.passing, self.nodes),
            notes.cell(&[&pod.message, pod.hint.as_deref().unwrap_or_default()], self.wide),
        ]
    }
}

impl Tally {
    pub fn add(&mut self, verdict: Schedulability) {
        *self.0.entry(verdict).or_default() += 1;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> =
            self.0.iter().map(|(verdict, count)| format!("{count} {verdict:?}")).collect();
        f.write_str(&counts.join(", "))
    }
}
