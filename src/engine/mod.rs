//! The controller's decisions, as a state machine with no I/O and no clock of its own.
//!
//! Whoever drives it, in production or in a test, goes round the same loop:
//!
//! 1. Hand in what has happened: [`Engine::handle`] for news, [`Engine::finish`] for replies.
//! 2. Say what time it is, and who leads: [`Engine::advance`], [`Engine::set_role`].
//! 3. Make each call of [`Engine::poll_call`], and tell each notice of [`Engine::poll_notice`].
//! 4. Wait for more to happen, until [`Engine::next_wake`] at the latest.
//!
//! A call is decided only when it is polled, so there is never queued work to cancel.
//! [`Engine::outlook`] says where a pod stands, and changes nothing.

mod backoff;
mod blockage;
mod call;
pub mod clock_readings;
mod controls;
mod countdowns;
pub mod dry_run;
pub mod election;
mod input;
mod liveness;
mod node_index;
mod node_tallies;
mod notice;
mod outlook;
mod pacer;
mod pod_lists;
mod priority;
mod propagation;
mod reminders;
mod removals;
mod replace_first;
mod restart;
mod scope;
mod settings;
mod status;
mod terminating;
mod throttle;
mod wheel;

use std::{collections::VecDeque, time::Duration};

pub use self::{
    backoff::Backoff,
    blockage::Blockage,
    call::{
        Answer, Call, Failure, FailureKind, ListPods, Outcome, PodCall, PodList, Precondition,
        ReadNode, ReadWorkload, Refusal, ReplacementCall, ReplacementStep, Reply, Step,
        WorkloadState,
    },
    controls::{BrakeState, Control, Controls, Delay, NodeLimit},
    countdowns::stays_through_drain,
    input::{Input, NamespaceEvent, PodEvent, WatchKind},
    liveness::WATCH_RENEWAL,
    notice::{DeleteReason, DueTime, Method, NodeNotice, NodeNoticeKind, NoticeKind, PodNotice},
    outlook::{NodeOutlook, PodOutlook, Shift, Wait},
    priority::UrgentReason,
    reminders::Reminders,
    replace_first::{
        CutShort, Obstacle, Progress, Reason, ReplacementNotice, ReplacementWait, Shortfall,
    },
    restart::{OnRestart, surely_after},
    scope::Scope,
    settings::Settings,
    status::{Overdue, Status},
    terminating::TerminatingPod,
};
use self::{
    countdowns::Countdowns,
    liveness::Liveness,
    node_index::NodeIndex,
    node_tallies::NodeTallies,
    pod_lists::{FoundBy, PodLists},
    removals::{NodeCheck, Removals},
    replace_first::Replacements,
    terminating::Terminating,
};
use crate::model::{Moment, Node, NodeName, Now, Pod};

/// Losing the API server for longer than this is an outage, which the recovery grace follows.
pub const OUTAGE: Duration = Duration::from_secs(30);

/// Something to tell people.
pub enum Notice {
    Pod(PodNotice),
    Replacement(ReplacementNotice),
    Node(NodeNotice),
}

/// Whether a replica may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It only reads, and keeps the same clocks as the leader.
    Standby,
    Leader,
}

/// Decides which pod leaves when, and by which calls.
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Engine {
    settings: Settings,
    scope: Option<Scope>,
    /// The scope's drain has been called off.
    is_called_off: bool,
    liveness: Liveness,
    node_index: NodeIndex,
    lists: PodLists,
    countdowns: Countdowns,
    replacements: Replacements,
    removals: Removals,
    terminating: Terminating,
    tallies: NodeTallies,
    notices: VecDeque<PodNotice>,
    role: Role,
    nodes_found: bool,
    /// It has seen a node whose pods a leader might remove.
    has_seen_taint: bool,
    has_taken_over: bool,
    winding_down: bool,
}

impl Engine {
    /// A standby that has seen nothing. `seed` drives its jitter.
    pub fn new(settings: Settings, seed: u64) -> Self {
        let mut backoff = Backoff::new(seed);
        Self {
            settings,
            scope: None,
            is_called_off: false,
            liveness: Liveness::default(),
            lists: PodLists::new(backoff.fork()),
            node_index: NodeIndex::default(),
            countdowns: Countdowns::new(&settings),
            replacements: Replacements::new(Backoff::new(!seed)),
            removals: Removals::new(&settings, backoff),
            terminating: Terminating::default(),
            tallies: NodeTallies::default(),
            notices: VecDeque::new(),
            role: Role::Standby,
            nodes_found: false,
            has_seen_taint: false,
            has_taken_over: false,
            winding_down: false,
        }
    }

    /// Takes news from a watch.
    pub fn handle(&mut self, input: Input, now: Now) {
        self.replacements.set_clock(now);
        self.note_outage(now.moment);
        let source =
            if matches!(input, Input::NodesListed { .. }) { FoundBy::List } else { FoundBy::Watch };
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
                let was_cordoned = self.node_index.is_cordoned(&node.name);
                if self.node_index.changed(&node) {
                    if was_cordoned != node.is_cordoned() {
                        self.replacements.touch_all();
                    }
                    self.countdowns.node_changed(self.in_scope(node), now);
                }
            }
            Input::NodeDeleted(node) => {
                if self.node_index.deleted(&node) {
                    self.countdowns.node_deleted(&node.name, now.moment);
                }
            }
            Input::PodsFrom(position) => {
                self.lists.restart_from(position);
                self.replacements.restart();
            }
            Input::PodsReached(position) => self.lists.reached(position),
            Input::Pod(event) => self.pod_written(event, now),
            Input::Policy(policy) => {
                self.countdowns.policy_changed(policy, now.moment);
                self.replacements.search_again();
            }
            Input::Namespaces(event) => self.countdowns.namespaces_changed(event, now.moment),
        }
        self.propagate_from(source, now.moment);
    }

    /// Takes the reply to a call.
    pub fn finish(&mut self, reply: Reply, now: Now) {
        self.replacements.set_clock(now);
        match reply {
            Reply::ListPods(call, result) => {
                if let Some(mut pods) = self.lists.finish(&call, result, now.moment) {
                    pods.retain(|it| self.has_in_scope(it));
                    self.terminating.listed(&call.node, &pods);
                    self.countdowns.pods_listed(&call.node, pods, now);
                    self.removals.resume(&call.node, now.moment);
                    self.replacements.touch_detached();
                }
            }
            Reply::ReadNamespace(name, result) => {
                self.countdowns.namespace_read(&name, result, now.moment);
            }
            Reply::ReadNode(call, result) => {
                let as_seen = |node| self.in_scope(self.as_allowed(node));
                let check = match result.map(|read| read.map(as_seen)) {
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
                        self.replacements.left(&call.pod, now.moment);
                    }
                    Outcome::Refused(_)
                    | Outcome::Failed(Failure { kind: FailureKind::Denied, .. }) => {
                        self.replacements.refused(&call.pod.uid, &outcome, now.moment);
                    }
                    Outcome::Read(pod) | Outcome::DisruptionTargetSet(pod) => {
                        self.countdowns.pod_read(pod.clone(), now.moment);
                        if pod.terminating {
                            self.replacements.left(&call.pod, now.moment);
                        }
                    }
                    _ => {}
                }
                self.tallies.answered(&call.pod, &outcome, &self.countdowns);
                self.removals.pod_call_ended(&call, outcome, now.moment);
            }
            Reply::Replacement(call, answer) => {
                match &answer {
                    Answer::Patched(pod) => self.countdowns.pod_read(Pod::clone(pod), now.moment),
                    // One of them may have been put back since, and be with the removals as due.
                    Answer::Found(pods) => {
                        for pod in pods {
                            self.countdowns.judge(&pod.uid, now.moment, now.moment);
                        }
                    }
                    _ => {}
                }
                self.replacements.finish(&call, answer, now);
            }
        }
        self.propagate(now.moment);
    }

    /// Fires the timers that have run out.
    pub fn advance(&mut self, now: Moment) {
        self.lists.advance(now);
        self.countdowns.advance(now);
        self.removals.controls.brake.advance(now);
        // A control that applies from now on must be in place before anything is let go.
        self.propagate(now);
        self.steer(now, |_, _| ());
        self.removals.advance(now);
    }

    /// When [`Self::advance`] is needed next.
    pub fn next_wake(&self) -> Moment {
        let timers = self.countdowns.next_wake().min(self.removals.next_wake());
        timers.min(self.lists.next_wake()).min(self.replacements.next_wake())
    }

    /// Says whether this replica leads. It is enough to say so when that changes.
    pub fn set_role(&mut self, role: Role, now: Moment) {
        match (std::mem::replace(&mut self.role, role), role) {
            (Role::Standby, Role::Leader) => self.take_over(now),
            (Role::Leader, Role::Standby) => self.replacements.touch_detached(),
            _ => {}
        }
    }

    /// The next call to make. There is none while a watch is down, and a standby only reads.
    pub fn poll_call(&mut self, now: Now) -> Option<Call> {
        let read = self.next_read(now.moment);
        if read.is_some() || self.role == Role::Standby {
            return read;
        }
        self.next_removal_call(now.moment)
            .or_else(|| self.next_replacement_call(now))
            // Deciding on a replacement can let a pod go.
            .or_else(|| self.next_removal_call(now.moment))
            .or_else(|| self.next_call_to_abandon(now.moment))
    }

    /// The next thing to tell people. A pod's replacement is told of before its removal.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.gather_notices();
        let replacement = self.replacements.poll_notice().map(Notice::Replacement);
        replacement.or_else(|| self.notices.pop_front().map(Notice::Pod)).or_else(|| {
            self.tallies.poll_notice().or_else(|| self.node_index.poll_notice()).map(Notice::Node)
        })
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
            detached: self.replacements.detached(),
            stuck_terminating: self.terminating.stuck(),
            backlog: live && removals.backlog,
            ..removals
        }
    }

    /// The list of a node's pods, or the read of a namespace.
    fn next_read(&mut self, now: Moment) -> Option<Call> {
        let pods = self.may_begin_calls(now).then(|| self.lists.poll())?.map(Call::ListPods);
        pods.or_else(|| self.countdowns.poll_namespace_read().map(Call::ReadNamespace))
    }

    fn next_removal_call(&mut self, now: Moment) -> Option<Call> {
        self.steer(now, |_, _| ());
        let is_listed = |node: &NodeName| self.lists.is_listed(node);
        let call = self.liveness.is_live(now).then(|| self.removals.poll_call(now, is_listed))?;
        if let Some(Call::Pod(call)) = &call {
            self.tallies.sent(&call.pod, &self.countdowns);
        }
        call
    }

    /// A call to replace a pod first, or to put one back.
    fn next_replacement_call(&mut self, now: Now) -> Option<Call> {
        let may = self.may_begin_calls(now.moment);
        let call = self.steer(now.moment, |replacements, view| {
            may.then(|| replacements.poll_call(view, now))?
        })?;
        if let ReplacementCall::Pod(pod, ReplacementStep::Detach { .. }) = &call {
            self.tallies.begin(pod, &self.countdowns);
        }
        Some(Call::Replacement(call))
    }

    fn next_call_to_abandon(&mut self, now: Moment) -> Option<Call> {
        self.may_begin_calls(now).then(|| self.removals.poll_abandoned())?.map(Call::Abandon)
    }

    fn may_begin_calls(&self, now: Moment) -> bool {
        self.liveness.is_live(now) && !self.winding_down
    }

    /// Time-outs and spacing start again, since a new leader cannot know what another has done. It
    /// looks for detached pods, and gives notice again of all that lasts, which nobody may have been
    /// there to tell: countdowns, delays and unreadable holds.
    fn take_over(&mut self, now: Moment) {
        if self.has_seen_taint {
            self.removals.restart_spacing(now);
        }
        self.has_taken_over = true;
        self.removals.restart_time_outs(now);
        self.replacements.take_over(now);
        self.gather_notices();
        self.notices.retain(|notice| !notice.kind.lasts());
        self.notices.extend(self.countdowns.lasting_notices().chain(self.removals.delayed()));
        self.node_index.repeat_notices();
    }

    fn pod_written(&mut self, event: PodEvent, now: Now) {
        if event.pod().version >= self.lists.position() {
            self.replacements.observe(&event, now);
            if event.is_eviction() {
                self.removals.note_eviction(event.pod(), now.moment);
            }
        }
        let event = self.lists.admit(event).map(|it| self.event_in_scope(it));
        match event.inspect(|it| self.terminating.observe(it)) {
            Some(PodEvent::Changed(pod)) => self.countdowns.pod_changed(pod, now.moment),
            Some(PodEvent::Deleted(pod)) => self.countdowns.pod_deleted(&pod.uid),
            None => {}
        }
    }

    fn nodes_listed(&mut self, nodes: Vec<Node>, after_outage: bool, now: Now) {
        let nodes: Vec<Node> = nodes.into_iter().map(|node| self.as_allowed(node)).collect();
        self.node_index.listed(&nodes);
        let nodes: Vec<Node> = nodes.into_iter().map(|node| self.in_scope(node)).collect();
        self.replacements.touch_detached();
        let starting = !std::mem::replace(&mut self.nodes_found, true);
        if starting {
            self.countdowns.nodes_found(nodes, self.settings.on_restart, now);
            // With no election, it leads before it has seen what the last process left.
            if self.has_taken_over && self.countdowns.tainted_nodes() > 0 {
                self.removals.restart_spacing(now.moment);
            }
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

    fn note_outage(&mut self, now: Moment) {
        if !self.liveness.is_live(now) {
            self.removals.note_outage(now);
        }
    }

    fn grant_grace(&mut self, now: Moment) {
        self.countdowns.grant_grace(now + self.settings.recovery_grace, now);
    }

    fn gather_notices(&mut self) {
        self.notices.extend(std::iter::from_fn(|| self.removals.poll_notice()));
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
pub mod tests;
