//! The controller's decisions, as a state machine with no I/O and no clock of its own.
//!
//! Feed it with [`Engine::handle`] and [`Engine::finish`], call [`Engine::advance`] by
//! [`Engine::next_wake`], and drain it with the `poll_*` methods. A call is decided only when it is
//! polled, so there is never queued work to cancel.

mod backoff;
mod call;
mod controls;
mod countdowns;
mod input;
mod liveness;
mod node_index;
mod notice;
mod pacer;
mod pod_lists;
mod pod_state;
mod removals;
mod settings;
mod status;
mod wheel;

use std::{collections::VecDeque, time::Duration};

pub use self::{
    backoff::Backoff,
    call::{
        Call, Failure, FailureKind, ListPods, Outcome, PodCall, PodList, Precondition, ReadNode,
        Refusal, Reply, Step,
    },
    controls::{BrakeState, Control, Controls, Delay, NodeLimit},
    input::{Input, NamespaceEvent, PodEvent, WatchKind},
    liveness::WATCH_RENEWAL,
    node_index::UnreadableHold,
    notice::{Deadline, DeleteReason, Haste, Method, Notice, NoticeKind},
    pod_state::{PodState, Shift},
    settings::Settings,
    status::{Overdue, Status},
};
use self::{
    countdowns::{Countdowns, Update},
    liveness::Liveness,
    node_index::NodeIndex,
    pod_lists::PodLists,
    removals::{NodeCheck, Removals},
};
use crate::domain::model::{Moment, Node, NodeName, Now, Uid, Urgency};

/// Losing the API server for longer than this is an outage, which the recovery grace follows.
pub const OUTAGE: Duration = Duration::from_secs(30);

/// Decides which pod leaves when, and by which calls.
pub struct Engine {
    settings: Settings,
    liveness: Liveness,
    node_index: NodeIndex,
    lists: PodLists,
    countdowns: Countdowns,
    removals: Removals,
    notices: VecDeque<Notice>,
    nodes_found: bool,
    winding_down: bool,
}

impl Engine {
    /// An engine that has seen nothing. `seed` drives its jitter.
    pub fn new(settings: Settings, seed: u64) -> Self {
        let mut backoff = Backoff::new(seed);
        Self {
            settings,
            liveness: Liveness::default(),
            lists: PodLists::new(backoff.fork()),
            node_index: NodeIndex::default(),
            countdowns: Countdowns::new(&settings),
            removals: Removals::new(&settings, backoff),
            notices: VecDeque::new(),
            nodes_found: false,
            winding_down: false,
        }
    }

    /// Takes news from a watch.
    pub fn handle(&mut self, input: Input, now: Now) {
        let catching_up = matches!(input, Input::NodesListed { .. });
        if let Some(kind) = input.sign_of_life() {
            self.liveness.heard(kind, now.moment);
        }
        match input {
            Input::Connected(_) => {}
            Input::Lost(kind) => self.liveness.lost(kind),
            Input::NodesListed { nodes, after_outage } => {
                self.nodes_listed(nodes, after_outage, now);
            }
            Input::NodeChanged(node) => {
                let node = self.as_allowed(node);
                if self.node_index.admit(&node, false) {
                    self.countdowns.node_changed(node, now);
                }
            }
            Input::NodeDeleted(node) => {
                if self.node_index.admit(&node, true) {
                    self.countdowns.node_deleted(&node.name, now.moment);
                }
            }
            Input::PodsFrom(position) => self.lists.restart_from(position),
            Input::PodsReached(position) => self.lists.reached(position),
            Input::Pod(event) => match self.lists.admit(event) {
                Some(PodEvent::Changed(pod)) => self.countdowns.pod_changed(pod, now.moment),
                Some(PodEvent::Deleted(pod)) => self.countdowns.pod_deleted(&pod.uid),
                None => {}
            },
            Input::Policy(policy) => self.countdowns.policy_changed(policy, now.moment),
            Input::Namespaces(event) => self.countdowns.namespaces_changed(event, now.moment),
        }
        self.propagate(catching_up, now.moment);
    }

    /// Takes the reply to a call.
    pub fn finish(&mut self, reply: Reply, now: Now) {
        match reply {
            Reply::ListPods(call, result) => {
                if let Some(pods) = self.lists.finish(&call, result, now.moment) {
                    self.countdowns.pods_listed(&call.node, pods, now);
                    self.removals.resume(&call.node, now.moment);
                }
            }
            Reply::ReadNode(call, result) => {
                let check = match result.map(|read| read.map(|node| self.as_allowed(node))) {
                    Ok(read) if self.countdowns.is_confirmed_by(&call.node, read.as_ref()) => {
                        NodeCheck::Confirmed
                    }
                    Ok(_) => NodeCheck::ViewBehind,
                    Err(failure) => NodeCheck::Failed(failure),
                };

                if self.removals.node_read(&call, &check, now.moment) {
                    self.grant_grace(now.moment);
                }
            }
            Reply::Pod(call, outcome) => {
                match &outcome {
                    Outcome::Evicted | Outcome::Deleted | Outcome::Gone => {
                        self.countdowns.pod_left(&call.pod.uid);
                    }
                    Outcome::Read(pod) | Outcome::Marked(pod) => {
                        self.countdowns.pod_read(pod.clone(), now.moment);
                    }
                    _ => {}
                }
                self.removals.pod_call_ended(&call, outcome, now.moment);
            }
        }
        self.propagate(false, now.moment);
    }

    /// Fires the timers that have run out.
    pub fn advance(&mut self, now: Moment) {
        self.lists.advance(now);
        self.countdowns.advance(now);
        self.removals.controls.brake.advance(now);
        // A control that applies from now on must be in place before anything is let go.
        self.propagate(false, now);
        self.removals.advance(now);
    }

    /// When [`Self::advance`] is needed next.
    pub fn next_wake(&self) -> Moment {
        let timers = self.countdowns.next_wake().min(self.removals.next_wake());
        timers.min(self.lists.next_wake())
    }

    /// The next list to make. There is none while a watch is down.
    pub fn poll_list(&mut self, now: Moment) -> Option<Call> {
        let may = self.liveness.is_live(now) && !self.winding_down;
        may.then(|| self.lists.poll())?.map(Call::ListPods)
    }

    /// The next call of a removal. There is none while a watch is down or every slot is taken.
    ///
    /// A standby never asks, and keeps the same clocks all the same.
    pub fn poll_removal(&mut self, now: Moment) -> Option<Call> {
        let is_listed = |node: &NodeName| self.lists.is_listed(node);
        self.liveness.is_live(now).then(|| self.removals.poll_call(now, is_listed))?
    }

    /// The pod whose call in flight is to be given up, and answered with [`Failure::abandoned`].
    pub fn poll_abandoned(&mut self, now: Moment) -> Option<Uid> {
        (self.liveness.is_live(now) && !self.winding_down)
            .then(|| self.removals.poll_abandoned())?
    }

    /// Gives notice again of all that lasts: countdowns, delays, and holds that cannot be read.
    pub fn repeat_notices(&mut self) {
        self.gather_notices();
        self.notices.retain(|notice| !notice.kind.lasts());
        self.notices.extend(self.countdowns.lasting_notices());
        self.repeat_delays();
        self.node_index.repeat_warnings();
    }

    /// Gives notice again of each pod that a control delays.
    pub fn repeat_delays(&mut self) {
        self.notices.extend(self.removals.delayed());
    }

    /// The next thing to tell people about a pod.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.gather_notices();
        self.notices.pop_front()
    }

    /// The next thing to tell people about a node.
    pub fn poll_warning(&mut self) -> Option<UnreadableHold> {
        self.node_index.poll_warning()
    }

    /// Begins no more removals. Those that are between their two writes are still finished.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
        self.removals.wind_down();
    }

    pub fn status(&self, now: Moment) -> Status {
        let live = self.liveness.is_live(now);
        let removals = self.removals.status();
        Status {
            watching: live,
            in_sync: live && self.lists.is_caught_up(),
            tainted_nodes: self.countdowns.tainted_nodes(),
            counting_down: self.countdowns.counting(),
            backlog: live && removals.backlog,
            ..removals
        }
    }

    fn nodes_listed(&mut self, nodes: Vec<Node>, after_outage: bool, now: Now) {
        let nodes: Vec<Node> = nodes.into_iter().map(|node| self.as_allowed(node)).collect();
        self.node_index.listed(&nodes);
        let starting = !std::mem::replace(&mut self.nodes_found, true);
        if starting {
            self.countdowns.nodes_found(nodes, self.settings.on_restart, now);
        } else {
            self.countdowns.nodes_relisted(nodes, now);
        }
        if starting || after_outage {
            self.grant_grace(now.moment);
        }
    }

    /// Without `--allow-holds`, the annotation is not there, and nor is a label that no rule reads.
    fn as_allowed(&self, mut node: Node) -> Node {
        node.hold.take_if(|_| !self.settings.controls.allow_holds);
        node.labels = node.labels.only(&self.countdowns.policy().node_keys);
        node
    }

    fn grant_grace(&mut self, now: Moment) {
        self.countdowns.grant_grace(now + self.settings.recovery_grace, now);
    }

    fn note_urgency(&mut self, node: &NodeName) -> Urgency {
        let urgency = self.countdowns.urgency_of(node);
        self.lists.set_urgency(node, urgency);
        self.removals.controls.brake.set_urgency(node, urgency);
        urgency
    }

    fn gather_notices(&mut self) {
        self.notices.extend(std::iter::from_fn(|| self.removals.poll_notice()));
    }

    /// Carries the changes of the view to the lists, the brake and the removals.
    fn propagate(&mut self, catching_up: bool, now: Moment) {
        self.gather_notices();
        while let Some(update) = self.countdowns.poll_update() {
            match update {
                Update::NodeFollowed(node) => {
                    let urgency = self.note_urgency(&node);
                    self.lists.follow(node, urgency, catching_up);
                }
                Update::NodeRetainted(node) => {
                    self.note_urgency(&node);
                    self.removals.read_node_again(&node);
                }
                Update::NodeDropped(node) => {
                    self.note_urgency(&node);
                    self.lists.forget(&node);
                    self.removals.node_dropped(&node);
                }
                Update::PodLabelsNeeded => self.lists.list_again(),
                Update::Due(due) => {
                    self.removals.controls.brake.set_deadline(&due.pod, due.deadline.at, now);
                    self.removals.want(due, now);
                }
                Update::Remark(notice) => self.notices.push_back(notice),
                Update::Gone(uid) => {
                    self.removals.controls.brake.clear_deadline(&uid);
                    self.removals.withdraw(&uid, true, now);
                }
                Update::NotDue(notice) => {
                    match notice.kind {
                        NoticeKind::Scheduled => {
                            self.removals.controls.brake.set_deadline(
                                &notice.pod,
                                notice.deadline.at,
                                now,
                            );
                        }
                        _ => self.removals.controls.brake.clear_deadline(&notice.pod.uid),
                    }
                    self.removals.withdraw(&notice.pod.uid, false, now);
                    self.notices.push_back(notice);
                }
            }
        }
        if self.removals.controls.brake.update(self.lists.unlisted(), self.node_index.nodes()) {
            self.removals.reconsider_all(now);
        }
    }
}

#[cfg(test)]
pub mod tests;
