//! A plan, for people to read.

use std::io::{self, Write};

use super::fit::Tally;
use crate::{
    cli::layout::{Notes, Table, node_name, paragraph, span},
    forecast::{
        plan::{HoldKind, Plan, PlannedPod, ReplaceOutcome, Replacement},
        scheduler::{Problem, Schedulability},
    },
    model::text::counted,
};

/// `settings` says what the plan took the controller to be like.
pub fn write(out: &mut impl Write, plan: &Plan, settings: &str, wide: bool) -> io::Result<()> {
    if plan.nodes == 0 {
        writeln!(out, "No node has a NoExecute taint, so no countdown is running.")?;
        return paragraph(out, settings);
    }
    let mut pods: Vec<&PlannedPod> = plan.pods.iter().collect();
    pods.sort_by_key(|it| (!it.is_worrying(), it.verdict() != Some(Schedulability::NotRecreated)));
    let mut table = Table::new(&[
        "POD",
        "NODE",
        "LEAVES",
        "TAINT",
        "TOLERATION",
        "HELD BY",
        "RULE",
        "REPLACEMENT",
        "NOTES",
    ]);
    let mut notes = Notes::default();
    for pod in &pods {
        let made = pod.replacement.as_ref();
        let sentences = [
            made.map(|it| &*it.message),
            made.and_then(|it| it.hint.as_deref()),
            pod.replace_first.as_ref().map(|it| &*it.message),
            pod.hold.and_then(|kind| match kind {
                HoldKind::Brief => {
                    Some("Its PDB holds it only until another pod's replacement is Ready.")
                }
                HoldKind::Indefinite => {
                    Some("There is no time-out, so it stays for as long as it is held.")
                }
                HoldKind::TimesOut => None,
            }),
            pod.hint.as_deref(),
        ];
        table.push(&[
            &format!("{}/{}", pod.namespace, pod.name),
            &node_name(&pod.node, wide),
            &leaves(pod),
            pod.taint.as_deref().unwrap_or_default(),
            pod.toleration.as_deref().unwrap_or_default(),
            pod.held_by.as_deref().or(pod.delayed_by).unwrap_or_default(),
            pod.rule.as_deref().unwrap_or_default(),
            &made.map(|it| fate(it, wide)).unwrap_or_default(),
            &notes.cell(&sentences.map(Option::unwrap_or_default), wide),
        ]);
    }
    if pods.iter().all(|it| it.rule.is_none()) {
        table.remove("RULE");
    }
    if !wide {
        table.remove_to_fit(&["TOLERATION", "TAINT"]);
        table.remove_to_fit((plan.nodes == 1).then_some("NODE").as_slice());
    }
    if !pods.is_empty() {
        table.write(out, wide)?;
    }
    notes.write(out)?;
    paragraph(out, settings)?;
    paragraph(out, &summary(plan))
}

fn summary(Plan { pods, control_plane_lost, nodes }: &Plan) -> String {
    let count =
        |is_counted: fn(&PlannedPod) -> bool| pods.iter().filter(|it| is_counted(it)).count();
    let (due, held) = (
        count(|it| it.after_seconds.is_some() && !it.blocked),
        count(|it| it.is_held() && !it.blocked),
    );
    let mut sentences = vec![format!(
        "{} on {}: {due} to leave ({held} held), {} to stay.",
        counted(pods.len(), "pod"),
        counted(*nodes, "node"),
        pods.len() - due
    )];
    if due > 0 {
        let mut tally = Tally::default();
        pods.iter().filter_map(PlannedPod::verdict).for_each(|it| tally.add(it));
        sentences.push(format!("Replacements: {tally}."));
    }
    let others = [
        (count(|it| it.replace_outcome() == Some(ReplaceOutcome::Replaced)), "replaced first"),
        (
            count(|it| {
                it.replacement.as_ref().is_some_and(|it| it.node.is_some() && it.problem.is_some())
            }),
            "placed in vain",
        ),
        (count(|it| it.blocked), "blocked"),
        (count(|it| it.stranded), "with no failover"),
    ];
    sentences.extend(
        others.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}.")),
    );
    sentences.extend(control_plane_lost.map(str::to_owned));
    sentences.join(" ")
}

fn leaves(pod: &PlannedPod) -> String {
    let when = match pod.after_seconds {
        _ if pod.blocked => return "blocked".to_owned(),
        None => return "never".to_owned(),
        Some(0) => "now".to_owned(),
        Some(seconds) => span(seconds),
    };
    match pod.held_until_seconds {
        _ if pod.hold == Some(HoldKind::Brief) => format!("{when}, in turn"),
        Some(until) if !pod.braked => format!("{when} to {}", span(until)),
        _ if pod.is_held() => format!("{when} or later"),
        _ => when,
    }
}

fn fate(Replacement { verdict, node, problem, .. }: &Replacement, wide: bool) -> String {
    match (node.as_deref().map(|it| node_name(it, wide)), problem) {
        (Some(node), Some(Problem::LeavesAgain)) => format!("Leaves again: {node}"),
        (Some(_), Some(Problem::DriverMissing)) => "May not start".to_owned(),
        (Some(node), Some(_)) => format!("Cannot start: {node}"),
        (Some(node), None) => format!("{verdict:?}: {node}"),
        (None, _) => format!("{verdict:?}"),
    }
}
