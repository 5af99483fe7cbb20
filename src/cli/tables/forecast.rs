//! Plans and placements, for people to read.

use std::io::{self, Write};

use tabwriter::TabWriter;

use super::layout::{paragraph, span};
use crate::{
    cli::output::write_row,
    domain::{
        forecast::{fit, plan},
        scheduler::Schedulability,
    },
    process::text::{counted, one_line},
};

const VERDICTS: [Schedulability; 4] = [
    Schedulability::Fits,
    Schedulability::Unschedulable,
    Schedulability::Unknown,
    Schedulability::NotRecreated,
];

/// `settings` says what the plan took the controller to be like.
pub fn plan(out: &mut impl Write, report: &plan::Plan, settings: &str) -> io::Result<()> {
    if report.nodes == 0 {
        writeln!(out, "No node has a NoExecute taint, so no countdown is running.")?;
        return paragraph(out, settings);
    }
    let mut table = TabWriter::new(&mut *out);
    let has_rules = report.pods.iter().any(|it| it.rule.is_some());
    let mut write = |row: [&str; 8]| {
        let [cells @ .., rule, last] = row;
        write_row(&mut table, &[&cells[..], has_rules.then_some(rule).as_slice(), &[last]].concat())
    };
    if !report.pods.is_empty() {
        write(["POD", "NODE", "LEAVES", "TAINT", "TOLERATION", "HELD BY", "RULE", "REPLACEMENT"])?;
    }
    for pod in &report.pods {
        let replacement = pod.replacement.as_ref().map(|it| {
            let place = it.node.as_deref().unwrap_or(&it.message);
            let stop = if it.node.is_some() && (it.hint.is_some() || pod.replace_first.is_some()) {
                "."
            } else {
                ""
            };
            format!("{:?}: {place}{stop} {}", it.verdict, it.hint.as_deref().unwrap_or_default())
        });
        let first = pod.replace_first.as_ref().map_or("", |it| &it.message);
        let last =
            [replacement.as_deref().unwrap_or("-"), first, pod.hint.as_deref().unwrap_or_default()];
        let row = [
            &*format!("{}/{}", pod.namespace, pod.name),
            &pod.node,
            &leaves(pod),
            pod.taint.as_deref().unwrap_or("-"),
            pod.toleration.as_deref().unwrap_or("-"),
            pod.held_by.as_deref().or(pod.delayed_by).unwrap_or("-"),
            pod.rule.as_deref().unwrap_or("-"),
            &last.join(" "),
        ];
        write(row)?;
    }
    table.flush()?;
    paragraph(out, settings)?;
    let pods = &report.pods;
    let due = pods.iter().filter(|it| it.after_seconds.is_some()).count();
    write!(
        out,
        "{} on {}: {due} to leave ({} held), {} to stay.",
        counted(pods.len(), "pod"),
        counted(report.nodes, "node"),
        pods.iter().filter(|it| it.is_held()).count(),
        pods.len() - due,
    )?;
    if due > 0 {
        write!(
            out,
            " Replacements: {}.",
            tally(pods.iter().filter_map(plan::PlannedPod::verdict))
        )?;
    }
    match pods
        .iter()
        .filter(|it| it.replace_outcome() == Some(plan::ReplaceOutcome::Replaced))
        .count()
    {
        0 => writeln!(out),
        first => writeln!(out, " {first} replaced first."),
    }
}

fn leaves(pod: &plan::PlannedPod) -> String {
    let when = match pod.after_seconds {
        None => return "never".to_owned(),
        Some(0) => "now".to_owned(),
        Some(seconds) => span(seconds),
    };
    match pod.held_until_seconds {
        Some(until) if !pod.braked => format!("{when} to {}", span(until)),
        _ if pod.is_held() => format!("{when} or later"),
        _ => when,
    }
}

/// Under each pod come the nodes that refuse it, if the report has them.
pub fn fit(out: &mut impl Write, report: &fit::Fit, nodes: usize) -> io::Result<()> {
    let mut table = TabWriter::new(&mut *out);
    write_row(&mut table, &["POD", "VERDICT", "NODE", "PASSING", "MESSAGE"])?;
    for pod in &report.pods {
        let message = format!("{} {}", pod.message, pod.hint.as_deref().unwrap_or_default());
        let row = [
            &*format!("{}/{}", pod.namespace, pod.name),
            &format!("{:?}", pod.verdict),
            pod.node.as_deref().unwrap_or("-"),
            &format!("{}/{nodes}", pod.passing),
            if message.trim().is_empty() { "-" } else { &message },
        ];
        write_row(&mut table, &row)?;
        for (node, reasons) in &pod.refused {
            write_row(&mut table, &["", "refused", node, "", reasons])?;
        }
    }
    table.flush()?;
    for note in &report.notes {
        writeln!(out, "{}", one_line(note))?;
    }
    let verdicts = tally(report.pods.iter().map(|it| it.verdict));
    let colon = if verdicts.is_empty() { "" } else { ": " };
    writeln!(out, "{}{colon}{verdicts}.", counted(report.pods.len(), "pod"))
}

fn tally(verdicts: impl Iterator<Item = Schedulability>) -> String {
    let verdicts: Vec<Schedulability> = verdicts.collect();
    let counts = VERDICTS.map(|kind| (verdicts.iter().filter(|&&it| it == kind).count(), kind));
    let present = counts.iter().filter(|it| it.0 > 0);
    present.map(|(count, kind)| format!("{count} {kind:?}")).collect::<Vec<_>>().join(", ")
}
