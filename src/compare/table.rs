//! A report for people to read.

use std::io::{self, Write};

use chrono::SecondsFormat;

use super::comparison::{Report, Totals, Verdict};
use crate::{
    cli::layout::{Notes, Table, node_name, paragraph},
    model::Timestamp,
};

/// The totals in one line.
pub fn counts(totals: &Totals) -> String {
    let Totals { agree, builtin_earlier, builtin_later, undecided } = totals;
    format!(
        "{agree} Agree, {builtin_earlier} BuiltinEarlier, {builtin_later} BuiltinLater, \
         {undecided} Undecided"
    )
}

/// Writes the summary, and then a row for each pod.
pub fn write(out: &mut impl Write, report: &Report, server: &str, wide: bool) -> io::Result<()> {
    let summary = &report.summary;
    let [from, until] =
        [summary.from, summary.until].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
    paragraph(
        out,
        &format!("Watched all nodes, pods and PDBs of {server} from {from} to {until}."),
    )?;
    writeln!(
        out,
        "At the end, nodes with a NoExecute taint: {}; pods still to leave: {}.",
        summary.tainted_nodes, summary.pending
    )?;
    if !summary.in_sync {
        writeln!(out, "The view of the cluster was out of sync at the end.")?;
    }
    if report.pods.is_empty() {
        return writeln!(out, "Nothing happened: neither controller removed a pod, or would have.");
    }
    writeln!(out, "{} (tolerance {}s)\n", counts(&summary.totals), summary.tolerance_seconds)?;

    let time = |at: Timestamp| {
        let format = if at.date_naive() == summary.from.date_naive() { "%T%.3f" } else { "%F %T" };
        at.format(format).to_string()
    };
    let mut table =
        Table::new(&["VERDICT", "POD", "NODE", "BUILT-IN (UTC)", "TAINT-EVICTOR", "CAUSE"]);
    let mut notes = Notes::default();
    for pod in &report.pods {
        let unknown = if pod.verdict == Verdict::Agree { "" } else { "not known" };
        table.push(&[
            pod.verdict.name(),
            &format!("{}/{}", pod.namespace, pod.name),
            &node_name(&pod.node, wide),
            &pod.builtin_at.map_or("not yet".into(), time),
            &pod.evictor_at.map(time).unwrap_or_default(),
            &pod.cause.as_deref().map_or(unknown.to_owned(), |it| notes.cell(&[it], wide)),
        ]);
    }
    table.write(out, wide)?;
    notes.write(out)
}
