//! What is still to leave, for people to read.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use super::report::{NodeState, NodeStatus, PodStatus, StatusReport};
use crate::{
    cli::layout::{self, Table, WIDTH, paragraph, span},
    model::{
        OUT_OF_SERVICE,
        text::{counted, one_line},
    },
};

/// How many pods a sentence names.
const NAMED: usize = 3;

pub fn write(out: &mut impl Write, report: &StatusReport, wide: bool) -> io::Result<()> {
    let nodes = report.by_node();
    if nodes.is_empty() && report.overview.in_sync {
        return writeln!(out, "No node has a NoExecute taint, so no pod is to leave.");
    }
    let mut table = Table::new(&["NODE", "STATE", "TO LEAVE", "TERMINATING", "STAYING", "TAINTS"]);
    for (node, pods) in &nodes {
        let terminating = pods.iter().filter(|it| it.is_terminating()).count();
        let is_known = matches!(node.state, NodeState::InProgress | NodeState::Done);
        let [leaving, terminating, staying] = [pods.len() - terminating, terminating, node.staying]
            .map(|count| if is_known { count.to_string() } else { String::new() });
        let taints = node.taints.join(", ");
        table.push(&[&node.name, state(node), &leaving, &terminating, &staying, &taints]);
    }
    table.write(out, wide)?;
    if !report.pods.is_empty() {
        writeln!(out)?;
        pod_table(&nodes, wide).write(out, wide)?;
    }
    for (node, _) in nodes.iter().filter(|(node, _)| !node.tolerating.is_empty()) {
        let (name, pods) = (&node.name, layout::some_of(node.tolerating.iter(), usize::MAX));
        writeln!(out)?;
        paragraph(
            out,
            &format!(
                "These tolerate the drain of {name} and stay, so a reboot will interrupt them: {pods}."
            ),
        )?;
    }
    let mut dead = nodes.iter().filter(|(node, _)| node.dead);
    dead.try_for_each(|(node, pods)| write_cure(out, node, pods))
}

/// In a line, for a wait.
pub fn progress(report: &StatusReport) -> String {
    let mut states: BTreeMap<&str, usize> = BTreeMap::new();
    for pod in &report.pods {
        *states.entry(&pod.state).or_default() += 1;
    }
    if let Some(volumes) = awaited_volumes(report) {
        return format!("Waiting for the detach of {volumes}");
    }
    if states.is_empty() {
        return "Waiting for the controller to catch up".to_owned();
    }
    let states: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let dead = report.by_node().into_iter().filter(|(node, _)| node.dead);
    let stuck = dead.flat_map(|(_, pods)| pods).any(PodStatus::is_terminating);
    let hint = if stuck { "; some are stuck on a dead node, see `status`" } else { "" };
    one_line(&format!(
        "Waiting for {}: {}{hint}",
        counted(report.pods.len(), "pod"),
        states.join(", ")
    ))
}

/// What a wait that has timed out was waiting for.
pub fn what_is_left(report: &StatusReport) -> String {
    let pods: Vec<&PodStatus> = report.by_node().into_iter().flat_map(|(_, pods)| pods).collect();
    if let Some(volumes) = awaited_volumes(report) {
        return format!("still attached: {volumes}");
    }
    if pods.is_empty() {
        return "the controller has not caught up with the nodes".to_owned();
    }
    format!("{} still there: {}", counted(pods.len(), "pod"), some_of(&pods))
}

fn awaited_volumes(report: &StatusReport) -> Option<String> {
    let volumes: Vec<&String> = report.overview.nodes.iter().flat_map(|it| &it.volumes).collect();
    (!volumes.is_empty()).then(|| layout::some_of(volumes.into_iter(), NAMED))
}

fn state(node: &NodeStatus) -> &'static str {
    match node.state {
        NodeState::CatchingUp => "catching_up",
        NodeState::InProgress => "in_progress",
        NodeState::Done => "done",
        NodeState::Untainted => "untainted",
    }
}

fn pod_table(nodes: &[(&NodeStatus, Vec<&PodStatus>)], wide: bool) -> Table {
    let mut table =
        Table::new(&["POD", "NODE", "WORKLOAD", "TAINT", "STATE", "TIME LEFT", "REASON"]);
    for pod in nodes.iter().flat_map(|(_, pods)| pods) {
        let rule = pod.rule.as_ref().map(|it| format!(" (policy: {it})")).unwrap_or_default();
        table.push(&[
            &format!("{}/{}", pod.namespace, pod.name),
            &pod.node,
            pod.workload.as_deref().unwrap_or_default(),
            pod.taint.as_deref().unwrap_or_default(),
            &pod.state,
            &pod.seconds_left.map(span).unwrap_or_default(),
            &format!("{}{rule}", pod.reason),
        ]);
    }
    let left_out = ["WORKLOAD", "TAINT"].into_iter().chain((nodes.len() == 1).then_some("NODE"));
    left_out.filter(|_| !wide).for_each(|it| table.remove(it));
    table
}

/// Names the pods that are stuck terminating on a dead node, and says what frees them.
fn write_cure(out: &mut impl Write, node: &NodeStatus, pods: &[&PodStatus]) -> io::Result<()> {
    let is_stateful =
        |pod: &PodStatus| pod.workload.as_ref().is_some_and(|it| it.starts_with("StatefulSet/"));
    let mut stuck: Vec<&PodStatus> =
        pods.iter().copied().filter(|it| it.is_terminating()).collect();
    stuck.sort_by_key(|it| !is_stateful(it));
    let Some(first) = stuck.first() else {
        return Ok(());
    };
    let waiting = if is_stateful(first) {
        " A StatefulSet makes no replacement until its pod has gone."
    } else {
        ""
    };
    writeln!(out)?;
    paragraph(
        out,
        &format!("Stuck terminating on the dead node {}: {}.{waiting}", node.name, some_of(&stuck)),
    )?;
    let is_marked =
        node.taints.iter().any(|it| it.split(['=', ':']).next() == Some(OUT_OF_SERVICE));
    let first = if is_marked {
        "The node is out-of-service, so if it is not Ready, Kubernetes removes them within half a minute. If they stay longer, first"
    } else {
        "First"
    };
    paragraph(
        out,
        &format!(
            "{first} make sure that the machine really is off, or two copies of a pod could write to the same data. Then:"
        ),
    )?;
    if is_marked {
        stuck.iter().take(NAMED).try_for_each(|pod| {
            write_command(
                out,
                &[
                    "kubectl delete pod --force --grace-period=0",
                    &format!("-n {}", pod.namespace),
                    &pod.name,
                ],
            )
        })
    } else {
        write_command(
            out,
            &[
                "kubectl taint node",
                &node.name,
                &format!("{OUT_OF_SERVICE}=nodeshutdown:NoExecute"),
            ],
        )
    }
}

/// It can be pasted into a shell, however long it is.
fn write_command(out: &mut impl Write, parts: &[&str]) -> io::Result<()> {
    let parts: Vec<String> = parts.iter().map(|it| one_line(it)).collect();
    let line = format!("  {}", parts.join(" "));
    writeln!(
        out,
        "{}",
        if line.len() <= WIDTH { line } else { format!("  {}", parts.join(" \\\n    ")) }
    )
}

fn some_of(pods: &[&PodStatus]) -> String {
    layout::some_of(pods.iter().map(|it| format!("{}/{}", it.namespace, it.name)), NAMED)
}
