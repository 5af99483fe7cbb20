//! Turns the engine's outlook for a node into the rows of `/status`.

use super::report::{COUNTING_DOWN, DUE, HELD, NodeState, NodeStatus, PodStatus, TERMINATING};
use crate::{
    engine::{
        Engine, NodeOutlook, PodOutlook, Refusal, ReplacementWait, Shortfall, TerminatingPod, Wait,
    },
    model::{Moment, NodeName},
};

/// `None` if the node is not followed.
pub fn rows_of_node(
    engine: &Engine,
    name: &NodeName,
    with_clocks: bool,
    now: Moment,
) -> Option<(NodeStatus, Vec<PodStatus>)> {
    let node = engine.node_outlook(name, now)?;
    let terminating = node.terminating.iter().map(|pod| terminating_row(pod, name, &node));
    let leaving = node.leaving.iter().map(|outlook| PodStatus {
        clocks: with_clocks.then(|| engine.pod_clocks(&outlook.pod.uid, now)),
        ..leaving_row(outlook, now)
    });
    let pods: Vec<_> = terminating.chain(leaving).collect();
    let state = match (node.is_known, pods.is_empty()) {
        (false, _) => NodeState::CatchingUp,
        (true, false) => NodeState::InProgress,
        // That drain is another tool's to finish.
        (true, true) if node.is_only_unblocked => NodeState::Untainted,
        (true, true) => NodeState::Done,
    };
    let status = NodeStatus {
        name: name.clone(),
        state,
        taints: node.taints.iter().map(|it| it.taint.clone()).collect(),
        dead: node.is_dead,
        staying: node.staying,
        tolerating: node.tolerating,
        volumes: Vec::new(),
        clocks: with_clocks.then_some(node.taints),
    };
    Some((status, pods))
}

fn terminating_row(pod: &TerminatingPod, name: &NodeName, node: &NodeOutlook) -> PodStatus {
    let reason = if node.is_dead { "stuck, as its node is dead" } else { "shutting down" };
    PodStatus {
        namespace: pod.namespace.clone(),
        name: pod.name.to_string(),
        node: name.clone(),
        workload: pod.workload.clone(),
        state: TERMINATING.to_owned(),
        reason: reason.to_owned(),
        ..PodStatus::default()
    }
}

pub fn leaving_row(outlook: &PodOutlook, now: Moment) -> PodStatus {
    let PodOutlook { pod, due_time, pod_settings, .. } = outlook;
    let retrying = outlook.last_failure.as_ref().map(|cause| format!("retrying: {cause}"));
    let (state, end, held_by, reason) = match &outlook.waits_for {
        Wait::Nothing | Wait::Countdown => {
            let reason = format!("tolerates {} until then", due_time.taint.key);
            (COUNTING_DOWN, Some(due_time.at), None, reason)
        }
        Wait::Call => (DUE, None, None, retrying.unwrap_or_else(|| "being removed".to_owned())),
        Wait::Held { by, until } => {
            let name = match by {
                Refusal::Budget(name) => name.to_string(),
                Refusal::OptOut(annotation) => annotation.key().to_owned(),
                Refusal::Other(_) => by.to_string(),
            };
            let retrying = retrying.map(|it| format!("; {it}")).unwrap_or_default();
            (HELD, *until, Some(name), format!("held by {by}{retrying}"))
        }
        &Wait::Delayed { delay, at_most } => {
            let setting = delay.control.setting(Some(pod_settings));
            let reason = match (&outlook.blockage, &outlook.replacement) {
                (Some(why), _) => why.to_string(),
                (None, Some(wait)) => replacement_reason(wait),
                (None, None) => format!("delayed by {setting}"),
            };
            let end = delay.until.map_or(at_most, |it| it.min(at_most));
            (delay.control.state(), Some(end), Some(setting.to_owned()), reason)
        }
    };
    let rules = outlook.notice().map_or_else(|| pod_settings.rules([]), |it| it.rules());
    PodStatus {
        namespace: pod.namespace.clone(),
        name: pod.name.clone(),
        node: pod.node.clone(),
        workload: pod.workload.clone(),
        taint: Some(due_time.taint.to_string()),
        state: state.to_owned(),
        seconds_left: end.and_then(|it| it.seconds_after(now)),
        held_by,
        rule: rules.joined(),
        reason,
        clocks: None,
    }
}

fn replacement_reason(wait: &ReplacementWait) -> String {
    let reason = match (&wait.ends, &wait.shortfall) {
        (None, _) if wait.awaits_adoption => {
            "waiting for its ReplicaSet to drop a surplus pod".to_owned()
        }
        (None, _) => "in line to be replaced first".to_owned(),
        // Until there is something to quote, a pod that is missing may only be one that has not been seen.
        (Some(_), None | Some(Shortfall::Unknown | Shortfall::NotCreated(None))) => {
            "waiting for its replacement".to_owned()
        }
        (Some(_), Some(shortfall)) => format!("waiting for its replacement: {shortfall}"),
    };
    wait.failure.as_ref().map_or(reason.clone(), |cause| format!("{reason}; retrying: {cause}"))
}
