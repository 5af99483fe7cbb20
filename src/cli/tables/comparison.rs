//! A report for people to read.

use std::io::{self, Write};

use chrono::SecondsFormat;
use tabwriter::TabWriter;

use crate::{
    cli::output::write_row,
    domain::{
        comparison::{Report, Totals, Verdict},
        model::Timestamp,
    },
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
pub fn write(out: &mut impl Write, report: &Report, server: &str) -> io::Result<()> {
    let summary = &report.summary;
    let [from, until] =
        [summary.from, summary.until].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
    writeln!(out, "Watched all nodes, pods and budgets of {server} from {from} to {until}.")?;
    writeln!(
        out,
        "At the end, nodes with a NoExecute taint: {}; pods with a deadline: {}.",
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
    let mut table = TabWriter::new(out);
    writeln!(table, "VERDICT\tPOD\tNODE\tBUILT-IN (UTC)\tTAINT-EVICTOR\tCAUSE")?;
    for pod in &report.pods {
        let unknown = if pod.verdict == Verdict::Agree { "-" } else { "not known" };
        let cells = [
            pod.verdict.name(),
            &format!("{}/{}", pod.namespace, pod.name),
            &pod.node,
            &pod.builtin_at.map_or("not yet".into(), time),
            &pod.evictor_at.map_or("-".into(), time),
            pod.cause.as_deref().unwrap_or(unknown),
        ];
        write_row(&mut table, &cells)?;
    }
    table.flush()
}
