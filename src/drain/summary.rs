//! Says at the end what has moved, what was interrupted, what stays, and what to do next.

use std::{
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::Duration,
};

use super::{
    record::{Departed, DrainRecord, Interruption, Recovery},
    stop::Stop,
    waits::Awaited,
};
use crate::{
    cli::{
        layout::{Table, paragraph, span},
        output,
    },
    model::{
        Exemption, NodeName, OUT_OF_SERVICE, Pod, Taint, WorkloadKey, text::one_line,
        tolerations::tolerated,
    },
};

/// How it went with one node.
pub struct NodeReport {
    pub node: NodeName,
    pub took: Duration,
    pub record: DrainRecord,
    /// `None` if the node is done.
    pub stop: Option<Stop>,
    /// As it was at the stop.
    pub awaited: Vec<Awaited>,
    /// The pods that could not be put back.
    pub detached: Vec<Arc<Pod>>,
}

struct SummaryRow {
    subject: String,
    outcome: String,
    detail: String,
}

pub fn write_node(report: &NodeReport) -> io::Result<()> {
    let rows = rows_of(report);
    let mut table = Table::new(&["POD", "OUTCOME", "DETAIL"]);
    for row in &rows {
        table.push(&[&row.subject, &row.outcome, &row.detail]);
    }
    let count = |outcome: &str| rows.iter().filter(|it| it.outcome == outcome).count();
    let (node, took) = (&report.node, span(report.took.as_secs()));
    let verdict = if report.stop.is_some() { "is not drained after" } else { "was drained in" };
    output::print_with(|out| {
        if !rows.is_empty() {
            table.write(out, !io::stdout().is_terminal())?;
        }
        let (moved, interrupted, staying) = (count("moved"), count("interrupted"), count("stays"));
        let rest = match report.awaited.len() {
            0 => String::new(),
            awaited => format!(", {awaited} unfinished"),
        };
        writeln!(
            out,
            "Node {node} {verdict} {took}: {moved} moved with no downtime, {interrupted} interrupted, {staying} staying{rest}."
        )
    })
}

/// How much of the nodes a drain that has finished speaks of.
#[derive(Clone, Copy)]
pub enum Coverage {
    Whole,
    /// `--pod-selector` or a rule has left pods out.
    Partial,
}

pub fn write_all_clear(nodes: &[NodeName], coverage: Coverage) -> io::Result<()> {
    let verdict = match coverage {
        Coverage::Whole => "It is safe to reboot.",
        Coverage::Partial => "The selected pods have left. A reboot will interrupt the others.",
    };
    output::print_with(|out| {
        writeln!(out, "{verdict} Afterwards: kubectl uncordon {}", nodes.join(" "))
    })
}

/// The drain has stopped at the node with this position.
pub fn write_stop(stop: &Stop, nodes: &[NodeName], position: usize) -> io::Result<()> {
    let (node, later) = (&nodes[position], &nodes[position + 1..]);
    let mut out = io::stderr().lock();
    writeln!(out, "{}", one_line(&format!("Not safe to reboot {node}: {}", cause_and_cure(stop))))?;
    if !later.is_empty() {
        paragraph(&mut out, &format!("Not begun: {}.", later.join(", ")))?;
    }
    writeln!(
        out,
        "Run this again to go on. To give up instead: kubectl uncordon {}",
        nodes.join(" ")
    )
}

pub fn write_early_stop(stop: &Stop) -> io::Result<()> {
    writeln!(io::stderr(), "Nothing was changed: {}", cause_and_cure(stop))
}

fn cause_and_cure(stop: &Stop) -> String {
    match stop {
        Stop::Signal => "the drain was interrupted.".to_owned(),
        Stop::TimedOut => "--timeout has passed.".to_owned(),
        Stop::Blocked => "only blocked pods are left, and they keep serving.".to_owned(),
        Stop::DeadNode => format!(
            "the node is dead, so its pods cannot stop. Bring it back; or make sure that it is off, and then taint it \
             {OUT_OF_SERVICE}=nodeshutdown:NoExecute."
        ),
        Stop::Uncordoned(node) => format!("someone has uncordoned {node}."),
        Stop::NodeDeleted(node) => format!("the node {node} has been deleted."),
        Stop::DetachUndone(pod) => format!(
            "something has restored the label of the detached pod {pod}, as an older taint-evictor does. Upgrade the controller."
        ),
        Stop::ConnectionLost => "the API server is out of reach.".to_owned(),
    }
}

fn rows_of(NodeReport { record, awaited, detached, .. }: &NodeReport) -> Vec<SummaryRow> {
    let row = |pod: &Pod, (outcome, detail): (&str, String)| SummaryRow {
        subject: pod.to_string(),
        outcome: outcome.to_owned(),
        detail,
    };
    let is_awaited = |pod: &Pod| awaited.iter().any(|it| it.subject == pod.to_string());
    let is_detached = |pod: &Pod| detached.iter().any(|it| it.uid == pod.uid);
    let departed = record.departed.values().map(|it| row(&it.pod, how_it_left(it, record)));
    let staying = record.present.values().filter(|it| !is_awaited(it) && !is_detached(it));
    let mut rows: Vec<SummaryRow> =
        departed.chain(staying.map(|it| row(it, ("stays", why_it_stays(it).to_owned())))).collect();
    rows.extend(pinned_by_an_earlier_run(record));
    rows.sort_by(|a, b| (&a.outcome, &a.subject).cmp(&(&b.outcome, &b.subject)));
    rows.extend(awaited.iter().map(|Awaited { subject, state, reason, cure }| SummaryRow {
        subject: subject.clone(),
        outcome: state.clone(),
        detail: format!("Cause: {}. {cure}", reason.trim_end_matches('.')),
    }));
    let still_detached = |pod: &Pod| {
        if pod.is_orphaned() {
            "Its ReplicaSet has gone, so it cannot be put back. The next run, or a controller, removes it once it is replaced."
        } else {
            "It keeps serving. `taint-evictor reattach` puts it back."
        }
    };
    rows.extend(detached.iter().map(|it| row(it, ("detached", still_detached(it).to_owned()))));
    rows
}

fn pinned_by_an_earlier_run(record: &DrainRecord) -> Vec<SummaryRow> {
    let mut rows = Vec::new();
    for (workload, Interruption { pods, recovery, .. }) in &record.interruptions {
        let is_pinned =
            |name: &String| matches!(recovery, Recovery::BackBut(pinned) if pinned.contains(name));
        let earlier = pods
            .iter()
            .filter(|(uid, name)| !record.departed.contains_key(*uid) && is_pinned(name));
        rows.extend(earlier.map(|(_, name)| SummaryRow {
            subject: format!("{}/{name}", workload.namespace),
            outcome: "interrupted".to_owned(),
            detail: is_short_until_uncordoned(&workload.name),
        }));
    }
    rows
}

fn is_short_until_uncordoned(workload: &str) -> String {
    format!(
        "Only this node can take it, so {workload} is short until you uncordon. Only a PDB guards its other pods."
    )
}

fn how_it_left(
    Departed { pod, moved_to }: &Departed,
    record: &DrainRecord,
) -> (&'static str, String) {
    if let Some(node) = moved_to {
        return ("moved", format!("Its replacement was Ready on {node} first."));
    }
    let Some(interruption) = record.interruptions.get(&WorkloadKey::of(pod)).filter(|_| pod.ready)
    else {
        return (
            "removed",
            if pod.finished { "It had finished." } else { "It was not Ready." }.to_owned(),
        );
    };
    let Some(workload) = &pod.workload else {
        return ("interrupted", "It had no controller, so it is gone for good.".to_owned());
    };
    let detail = match &interruption.recovery {
        Recovery::Back(at) => {
            format!(
                "{workload} was short of a Ready pod for {}.",
                span(at.seconds_after(interruption.since).unwrap_or_default())
            )
        }
        Recovery::BackBut(pinned) if pinned.contains(&pod.name) => {
            is_short_until_uncordoned(workload)
        }
        Recovery::BackBut(_) => format!("{workload} has made up for it."),
        Recovery::Awaited(_) => format!("{workload} is still short."),
        Recovery::NotAwaited => format!("{workload} is not waited for."),
    };
    ("interrupted", detail)
}

fn why_it_stays(pod: &Pod) -> &'static str {
    match pod.exemption {
        Some(Exemption::Mirror) => "It is a static pod.",
        Some(Exemption::Unreadable) => {
            "Its tolerations cannot be read. A reboot will interrupt it."
        }
        None if pod.is_daemon() => "It belongs to a DaemonSet.",
        None if tolerated(&pod.tolerations, &Taint::cordon()) => {
            "It tolerates the cordon. A reboot will interrupt it."
        }
        None => "A reboot will interrupt it.",
    }
}
