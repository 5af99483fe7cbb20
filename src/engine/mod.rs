//! The controller's decisions, as a state machine with no I/O and no clock of its own.
//!
//! Feed it with [`Engine::handle`] and [`Engine::finish`], call [`Engine::advance`] by
//! [`Engine::next_wake`], and drain it with the `poll_*` methods. A call is decided only when it is
//! polled, so there is never queued work to cancel.

mod backoff;
mod call;
mod countdowns;
mod freshness;
mod input;
mod notice;
mod outlook;
mod pod_lists;
mod removals;
mod wheel;

use std::{collections::VecDeque, num::NonZeroUsize, time::Duration};

pub use self::{
    backoff::Backoff,
    call::{Call, Failure, ListPods, Outcome, PodCall, PodList, ReadNode, Refusal, Reply, Step},
    freshness::WATCH_RENEWAL,
    input::{Feed, Input, PodEvent},
    notice::{Deadline, Grounds, Method, News, Notice},
    outlook::{Outlook, Shift},
    removals::Overdue,
};
use self::{
    countdowns::{Change, Countdowns},
    freshness::Freshness,
    pod_lists::PodLists,
    removals::Removals,
};
use crate::{
    model::{Moment, Node, NodeName, Now},
    rules::{Defaults, OnRestart},
};

/// Losing the API server for longer than this is an outage, which the recovery grace follows.
pub const OUTAGE: Duration = Duration::from_secs(30);

/// The flags that bear on decisions.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub defaults: Defaults,
    pub on_restart: OnRestart,
    pub recovery_grace: Duration,
    /// `None` lets a budget hold a pod for ever.
    pub pdb_timeout: Option<Duration>,
    pub max_concurrent_removals: NonZeroUsize,
}

/// The state of things, for metrics and probes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// Both watches are up.
    pub watching: bool,
    /// Also, no list that the view depends on is outstanding.
    pub in_sync: bool,
    pub tainted_nodes: usize,
    pub counting_down: usize,
    pub due: Overdue,
    pub held: Overdue,
    /// Removals are waiting for a slot.
    pub backlog: bool,
}

/// Decides which pod leaves when, and by which calls.
pub struct Engine {
    settings: Settings,
    freshness: Freshness,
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
            freshness: Freshness::default(),
            lists: PodLists::new(backoff.fork()),
            countdowns: Countdowns::new(settings.defaults),
            removals: Removals::new(&settings, backoff),
            notices: VecDeque::new(),
            nodes_found: false,
            winding_down: false,
        }
    }

    /// Takes news from a watch.
    pub fn handle(&mut self, input: Input, now: Now) {
        let catching_up = matches!(input, Input::NodesListed { .. });
        if let Some(feed) = input.sign_of_life() {
            self.freshness.heard(feed, now.moment);
        }
        match input {
            Input::Connected(_) => {}
            Input::Lost(feed) => self.freshness.lost(feed),
            Input::NodesListed {
                nodes,
                after_outage,
            } => self.nodes_listed(nodes, after_outage, now),
            Input::NodeChanged(node) => self.countdowns.node_changed(node, now.moment),
            Input::NodeDeleted(name) => self.countdowns.node_deleted(&name, now.moment),
            Input::PodsFrom(position) => self.lists.restart_from(position),
            Input::PodsReached(position) => self.lists.reached(position),
            Input::Pod(event) => match self.lists.admit(event) {
                Some(PodEvent::Changed(pod)) => self.countdowns.pod_changed(pod, now.moment),
                Some(PodEvent::Deleted(pod)) => self.countdowns.pod_deleted(&pod.uid),
                None => {}
            },
        }
        self.propagate(catching_up);
    }

    /// Takes the reply to a call.
    pub fn finish(&mut self, reply: Reply, now: Now) {
        match reply {
            Reply::ListPods(call, result) => {
                if let Some(pods) = self.lists.finish(&call, result, now.moment) {
                    self.countdowns.pods_listed(&call.node, pods, now);
                    self.removals.resume(&call.node);
                }
            }
            Reply::ReadNode(call, result) => {
                let confirms =
                    |read: Option<Node>| self.countdowns.is_confirmed_by(&call.node, read.as_ref());
                // Watches are served from a cache and can outlast etcd, which the nodes cannot.
                if self
                    .removals
                    .node_read(&call, result.map(confirms), now.moment)
                {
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
        self.propagate(false);
    }

    /// Fires the timers that have run out.
    pub fn advance(&mut self, now: Moment) {
        self.lists.advance(now);
        self.countdowns.advance(now);
        self.removals.advance(now);
        self.propagate(false);
    }

    /// When [`Self::advance`] is needed next.
    pub fn next_wake(&self) -> Moment {
        let timers = self.countdowns.next_wake().min(self.removals.next_wake());
        timers.min(self.lists.next_wake())
    }

    /// The next list to make. There is none while a watch is down.
    pub fn poll_list(&mut self, now: Moment) -> Option<Call> {
        let may = self.freshness.is_live(now) && !self.winding_down;
        may.then(|| self.lists.poll())?.map(Call::ListPods)
    }

    /// The next call of a removal. There is none while a watch is down or every slot is taken.
    ///
    /// A standby never asks, and keeps the same clocks all the same.
    pub fn poll_removal(&mut self, now: Moment) -> Option<Call> {
        let is_listed = |node: &NodeName| self.lists.is_listed(node);
        self.freshness
            .is_live(now)
            .then(|| self.removals.poll_call(now, is_listed))?
    }

    /// Gives notice of every running countdown again, in place of any notice of one that is waiting.
    pub fn repeat_countdowns(&mut self) {
        self.notices.retain(|notice| notice.news != News::Scheduled);
        self.notices.extend(self.countdowns.running());
    }

    /// The next thing to tell people.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// Begins no more removals. Those that are between their two writes are still finished.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
        self.removals.wind_down();
    }

    pub fn status(&self, now: Moment) -> Status {
        let live = self.freshness.is_live(now);
        let [due, held] = self.removals.overdue();
        Status {
            watching: live,
            in_sync: live && self.lists.is_caught_up(),
            tainted_nodes: self.countdowns.tainted_nodes(),
            counting_down: self.countdowns.counting(),
            due,
            held,
            backlog: live && self.removals.has_backlog(),
        }
    }

    fn nodes_listed(&mut self, nodes: Vec<Node>, after_outage: bool, now: Now) {
        let starting = !std::mem::replace(&mut self.nodes_found, true);
        if starting {
            self.countdowns
                .nodes_found(nodes, self.settings.on_restart, now);
        } else {
            self.countdowns.nodes_relisted(nodes, now.moment);
        }
        if starting || after_outage {
            self.grant_grace(now.moment);
        }
    }

    fn grant_grace(&mut self, now: Moment) {
        self.countdowns
            .grant_grace(now + self.settings.recovery_grace, now);
    }

    /// Carries the changes of the view to the lists and the removals, and gathers the notices.
    fn propagate(&mut self, catching_up: bool) {
        self.notices
            .extend(std::iter::from_fn(|| self.removals.poll_notice()));
        while let Some(change) = self.countdowns.poll_change() {
            match change {
                Change::NodeFollowed(node) => self.lists.follow(node, catching_up),
                Change::NodeRetainted(node) => self.removals.node_retainted(&node),
                Change::NodeDropped(node) => {
                    self.lists.forget(&node);
                    self.removals.node_dropped(&node);
                }
                Change::Due(pod) => self.removals.want(pod),
                Change::Gone(uid) => self.removals.withdraw(&uid, true),
                Change::NotDue(notice) => {
                    self.removals.withdraw(&notice.pod.uid, false);
                    self.notices.push_back(notice);
                }
            }
        }
    }
}

#[cfg(test)]
pub mod tests;
