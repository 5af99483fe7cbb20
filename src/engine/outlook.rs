//! Where a pod or a node stands. `status`, `plan`, `compare` and the renewal of Events all ask here.

use std::sync::Arc;

use super::{
    Blockage, Control, Delay, DueTime, Engine, NoticeKind, PodNotice, Refusal, ReplacementWait,
    TerminatingPod,
    clock_readings::{PodClocks, TaintClock},
};
use crate::{
    model::{Moment, NodeName, Pod, ResourceVersion, Uid, Urgency, tolerations::tolerated},
    policy::{PodSettings, RuleNames},
};

/// Where a pod stands that a taint is to remove, or would but for a rule.
#[derive(Clone, Debug)]
pub struct PodOutlook {
    pub pod: Arc<Pod>,
    /// [`Moment::NEVER`] for a pod that is only ignored.
    pub due_time: DueTime,
    pub pod_settings: Arc<PodSettings>,
    pub waits_for: Wait,
    /// Under a control, when the hold that a refusal had begun would end; [`Moment::NEVER`] for never.
    pub hold_ends: Option<Moment>,
    /// Why the last call of its removal failed, if it did.
    pub last_failure: Option<Box<str>>,
    /// Set while it waits under [`Control::Replacement`].
    pub replacement: Option<ReplacementWait>,
    /// Set while it waits under [`Control::Blocked`].
    pub blockage: Option<Arc<Blockage>>,
    /// It is another tool's to remove, and is only helped along.
    pub is_only_unblocked: bool,
    /// The control that its own clocks show to apply at its due time, whether or not that has come.
    pub foreseen_delay: Option<Delay>,
    /// What last moved the end of its running countdown.
    pub shift: Option<Shift>,
    /// A default toleration sets the limit under one of its taints.
    pub defaulted: bool,
    /// Its due time is the end of the recovery grace.
    pub in_grace: bool,
    /// The rules that ignore a taint which would remove it.
    pub ignored_by: Option<RuleNames>,
}

/// What a pod is waiting for now.
#[derive(Clone, Debug)]
pub enum Wait {
    /// It stays, since a rule ignores its taint.
    Nothing,
    Countdown,
    /// It is being removed.
    Call,
    /// With no `until`, for ever.
    Held {
        by: Refusal,
        until: Option<Moment>,
    },
    /// No control counts after `at_most`. Under [`Control::Replacement`], the delay has an end once
    /// the pod is detached.
    Delayed {
        delay: Delay,
        at_most: Moment,
    },
}

/// A cause for the end of a running countdown to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    /// The pod's tolerations changed.
    Edited,
    /// The node's taints changed.
    Sooner,
    Later,
    /// The policy changed, or a label that it reads.
    Policy,
}

/// Where a node stands whose pods are followed.
pub struct NodeOutlook {
    /// Those that remove pods, with their clocks.
    pub taints: Vec<TaintClock>,
    /// No taint makes its pods due, and it is followed for another tool's drain.
    pub is_only_unblocked: bool,
    pub is_dead: bool,
    /// Its pods are listed, and no rule that could make one leave is undecided.
    pub is_known: bool,
    pub leaving: Vec<PodOutlook>,
    pub terminating: Vec<TerminatingPod>,
    pub staying: usize,
    /// Those of them that stay through a drain only because they tolerate its taint, as `namespace/name`.
    pub tolerating: Vec<String>,
}

impl PodOutlook {
    /// When it leaves if nothing changes; `None` if there is no telling.
    pub fn leaves_at(&self) -> Option<Moment> {
        match &self.waits_for {
            Wait::Delayed { delay, .. } if !delay.control.is_foreseen() => None,
            Wait::Held { until, .. } => *until,
            _ if let Some(end) = self.hold_ends => Some(end).filter(|&it| it < Moment::NEVER),
            _ => self.foreseen_delay.map_or(Some(self.due_time.at), |it| it.until),
        }
    }

    /// Whether a taint is to remove it, and is not only ignored, or another tool's drain.
    pub fn is_leaving(&self) -> bool {
        self.due_time.at < Moment::NEVER && !self.is_only_unblocked
    }

    /// Its due time, or the end of the controls that have a known end.
    pub fn free_at(&self) -> Moment {
        self.foreseen_delay.and_then(|it| it.until).unwrap_or(self.due_time.at)
    }

    /// The control that keeps it past its due time, or has, or will.
    pub fn delayed_by(&self) -> Option<Control> {
        match self.waits_for {
            Wait::Delayed { delay, .. } if !delay.control.is_foreseen() => Some(delay.control),
            _ => self.foreseen_delay.map(|it| it.control),
        }
    }

    /// The notice that tells what it waits for, if there is one.
    pub fn notice(&self) -> Option<PodNotice> {
        let kind = match &self.waits_for {
            Wait::Nothing | Wait::Call => return None,
            Wait::Countdown => NoticeKind::Scheduled,
            Wait::Held { by, until } => NoticeKind::Held { by: by.clone(), until: *until },
            Wait::Delayed { delay, .. } => NoticeKind::of_delay(*delay, self.blockage.as_ref()),
        };
        let (pod, due_time) = (self.pod.clone(), self.due_time.clone());
        Some(PodNotice { pod, due_time, kind, pod_settings: Some(self.pod_settings.clone()) })
    }
}

impl Engine {
    /// `None` if the pod has left, or no taint bears on it.
    pub fn outlook(&self, uid: &Uid) -> Option<PodOutlook> {
        let standing = self.removals.standing(uid);
        let removal = standing.as_ref().map(|it| it.due);
        let mut outlook = self.countdowns.outlook(uid, removal, &self.removals.controls)?;
        if let Some(standing) = standing {
            outlook.hold_ends = standing.hold_ends;
            (outlook.waits_for, outlook.last_failure) = (standing.waits_for, standing.last_failure);
        }
        if let Wait::Delayed { delay, .. } = &mut outlook.waits_for
            && delay.control == Control::Replacement
        {
            outlook.replacement = self.replacements.wait_of(uid);
            delay.until = outlook.replacement.as_ref().and_then(|it| it.ends);
        }
        Some(outlook)
    }

    /// `None` if the node is not followed. It costs as much as the node has pods.
    pub fn node_outlook(&self, name: &NodeName, now: Moment) -> Option<NodeOutlook> {
        let drain_taints = self.countdowns.drain_taints(name);
        let mut node = NodeOutlook {
            taints: self.countdowns.taint_clocks(name, now)?,
            is_only_unblocked: self.countdowns.node(name)?.taints.is_empty()
                && drain_taints.is_empty(),
            is_dead: self.countdowns.urgency_of(name) != Urgency::Planned,
            is_known: self.lists.is_listed(name) && !self.countdowns.awaits_labels(name),
            leaving: Vec::new(),
            terminating: self.terminating.on(name).cloned().collect(),
            staying: 0,
            tolerating: Vec::new(),
        };
        for pod in self.countdowns.pods_on(name) {
            match self.outlook(&pod.uid) {
                // The watch has yet to show it terminating.
                None if self.countdowns.has_left(&pod.uid) => node.terminating.push(pod.into()),
                // The removals have yet to be handed it.
                None if self.countdowns.is_drained(&pod.uid) => node.is_known = false,
                None | Some(PodOutlook { waits_for: Wait::Nothing, .. }) => {
                    node.staying += 1;
                    let tolerates = drain_taints.iter().any(|it| tolerated(&pod.tolerations, it));
                    node.tolerating.extend(
                        (tolerates && !pod.is_daemon() && !pod.finished).then(|| pod.to_string()),
                    );
                }
                Some(outlook) => node.leaving.push(outlook),
            }
        }
        Some(node)
    }

    /// The pod's running clocks, from which a plan can go on.
    pub fn pod_clocks(&self, uid: &Uid, now: Moment) -> PodClocks {
        PodClocks {
            countdowns: self.countdowns.pod_clocks(uid, now),
            hold: self.removals.hold_clock(uid, now),
        }
    }

    /// The nodes whose pods are followed, in the order of their names.
    pub fn followed_nodes(&self) -> Vec<NodeName> {
        self.countdowns.node_names()
    }

    /// How far the node watch has got.
    pub fn nodes_version(&self) -> ResourceVersion {
        self.node_index.position()
    }
}
