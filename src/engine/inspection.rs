//! Says what is still to leave a node, and lets a plan's engine take over those clocks.

use std::sync::Arc;

use super::{
    Control, Delay, Engine, NoticeKind, Refusal,
    clock_readings::{PodClocks, TaintClock},
    countdowns::Prospect,
    terminating::TerminatingPod,
};
use crate::{
    model::{Moment, NodeName, Pod, ResourceVersion, Uid, Urgency},
    status::report::{COUNTING_DOWN, DUE, HELD, NodeState, NodeStatus, PodStatus, TERMINATING},
};

/// What a pod that has a due time is waiting for.
#[derive(Clone, Copy)]
pub enum Wait<'a> {
    Countdown,
    /// With the cause of the last one's failure.
    Call(Option<&'a str>),
    Held {
        by: &'a Refusal,
        until: Option<Moment>,
        /// That of a call since, such as the delete at the time-out.
        failure: Option<&'a str>,
    },
    /// No control counts after `at_most`.
    Delayed {
        delay: Delay,
        at_most: Moment,
    },
}

impl Wait<'_> {
    /// The notice that tells of it, if there is one.
    pub fn notice_kind(self) -> Option<NoticeKind> {
        match self {
            Self::Countdown => Some(NoticeKind::Scheduled),
            Self::Call(_) => None,
            Self::Held { by, until, .. } => Some(NoticeKind::Held { by: by.clone(), until }),
            Self::Delayed { delay, .. } => Some(NoticeKind::Delayed(delay)),
        }
    }
}

impl Engine {
    /// The nodes whose pods are followed, in the order of their names.
    pub fn followed_nodes(&self) -> Vec<NodeName> {
        self.countdowns.node_names()
    }

    /// How far the node watch has got.
    pub fn nodes_version(&self) -> ResourceVersion {
        self.node_index.position()
    }

    /// `None` if the node is not followed. It costs as much as the node has pods.
    pub fn node_status(
        &self,
        name: &NodeName,
        with_clocks: bool,
        now: Moment,
    ) -> Option<(NodeStatus, Vec<PodStatus>)> {
        let taints = self.countdowns.taint_clocks(name, now)?;
        let dead = self.countdowns.urgency_of(name) != Urgency::Planned;
        let terminating = |pod: &TerminatingPod| PodStatus {
            namespace: pod.namespace.clone(),
            name: pod.name.to_string(),
            node: name.clone(),
            workload: pod.workload.clone(),
            ..PodStatus::default()
        };
        let mut pods: Vec<_> =
            self.terminating.on(name).map(|it| as_terminating(terminating(it), dead)).collect();
        let mut staying = 0;
        for (pod, prospect) in self.countdowns.prospects(name) {
            let Some(mut status) = self.pod_status(pod, prospect, dead, now) else {
                staying += 1;
                continue;
            };
            status.clocks = with_clocks.then(|| PodClocks {
                countdowns: self.countdowns.pod_clocks(&pod.uid, now),
                hold: self.removals.hold_clock(&pod.uid, now),
            });
            pods.push(status);
        }
        let is_known = self.lists.is_listed(name) && !self.countdowns.awaits_labels(name);
        let state = match (is_known, pods.is_empty()) {
            (false, _) => NodeState::CatchingUp,
            (true, false) => NodeState::InProgress,
            // A drain is another tool's to finish.
            (true, true) if self.countdowns.node(name)?.taints.is_empty() => NodeState::Untainted,
            (true, true) => NodeState::Done,
        };
        let node = NodeStatus {
            name: name.clone(),
            state,
            taints: taints.iter().map(|it| it.taint.clone()).collect(),
            dead,
            staying,
            clocks: with_clocks.then_some(taints),
        };
        Some((node, pods))
    }

    /// Sets the clocks of a node's taints to another engine's.
    pub fn adopt_taint_clocks(&mut self, node: &NodeName, clocks: &[TaintClock], now: Moment) {
        self.countdowns.adopt_taint_clocks(node, clocks, now);
        self.propagate(false, now);
    }

    /// The same for a pod, once its node's are set.
    pub fn adopt_pod_clocks(&mut self, uid: &Uid, clocks: &PodClocks, now: Moment) {
        self.countdowns.adopt_pod_clocks(uid, &clocks.countdowns, now);
        self.propagate(false, now);
        if let Some(hold) = &clocks.hold {
            self.steer(now, |_, _| ());
            self.removals.adopt_hold(uid, hold, now);
        }
    }

    /// `None` if it stays.
    fn pod_status(
        &self,
        pod: &Pod,
        prospect: Prospect,
        dead: bool,
        now: Moment,
    ) -> Option<PodStatus> {
        let named = || PodStatus {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            node: pod.node.clone(),
            workload: pod.workload.clone(),
            ..PodStatus::default()
        };
        let (due_time, pod_settings, wait) = match (prospect, self.removals.standing(&pod.uid)) {
            (Prospect::Left, _) => return Some(as_terminating(named(), dead)),
            (_, Some((due, wait))) => (&due.due_time, Some(&due.pod_settings), wait),
            (Prospect::Stays, None) => return None,
            (Prospect::Counting(due_time, pod_settings), None) => {
                (due_time, pod_settings, Wait::Countdown)
            }
            (Prospect::Due(due_time, pod_settings), None) => {
                (due_time, pod_settings, Wait::Call(None))
            }
        };
        let pod_settings = pod_settings.map(Arc::as_ref);
        let rules =
            pod_settings.map(|it| wait.notice_kind().unwrap_or(NoticeKind::Scheduled).rules(it));
        let (state, end, held_by, reason) = match wait {
            Wait::Countdown => {
                let reason = format!("tolerates {} until then", due_time.taint.key);
                (COUNTING_DOWN, Some(due_time.at), None, reason)
            }
            Wait::Call(None) => (DUE, None, None, "being removed".to_owned()),
            Wait::Call(Some(cause)) => (DUE, None, None, format!("retrying: {cause}")),
            Wait::Held { by, until, failure } => {
                let name = match by {
                    Refusal::Budget(name) => name.to_string(),
                    Refusal::OptOut(annotation) => annotation.key().to_owned(),
                    Refusal::Other(_) => by.to_string(),
                };
                let retry = failure.map(|it| format!("; retrying: {it}")).unwrap_or_default();
                (HELD, until, Some(name), format!("held by {by}{retry}"))
            }
            Wait::Delayed { delay, at_most } => {
                let setting = delay.control.setting(pod_settings);
                let (until, reason) = match (delay.control, self.replacements.wait_ends(&pod.uid)) {
                    (Control::Replacement, None) => (None, "in line to be replaced first".into()),
                    (Control::Replacement, end) => (end, "waiting for its replacement".into()),
                    _ => (delay.until, format!("delayed by {setting}")),
                };
                let end = until.map_or(at_most, |it| it.min(at_most));
                (delay.control.state(), Some(end), Some(setting.to_owned()), reason)
            }
        };
        Some(PodStatus {
            taint: Some(due_time.taint.to_string()),
            state: state.to_owned(),
            seconds_left: end.and_then(|it| it.seconds_after(now)),
            held_by,
            rule: rules.and_then(|it| it.joined()),
            reason,
            ..named()
        })
    }
}

fn as_terminating(pod: PodStatus, on_dead_node: bool) -> PodStatus {
    let reason = if on_dead_node { "stuck, as its node is dead" } else { "shutting down" };
    PodStatus { state: TERMINATING.to_owned(), reason: reason.to_owned(), ..pod }
}
