//! The consistent read of a node that must come before any of its pods is touched.
//!
//! A read never updates the view, which could then skip a taint's removal and return. If the two disagree, the
//! pods wait for the watch. A read that fails is repeated once for each node, outside the pace of the retries.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use crate::{
    engine::{Failure, FailureKind, OUTAGE},
    model::{Moment, NodeName, Uid},
};

/// A read serves its node's pods for this long, counted from when it was sent.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Twice the longest back-off.
const LONGEST_GAP: Duration = Duration::from_secs(10);

/// For each node with due pods: whether it may be acted on, and who is waiting to know.
#[derive(Default)]
pub struct NodeChecks(HashMap<NodeName, NodeCheckState>);

/// The state of one node's check.
#[derive(Default)]
pub struct NodeCheckState {
    /// The pods whose next call waits for a read, or for the node's pods to be listed.
    pub waiting: BTreeSet<Uid>,
    reading: bool,
    good_until: Option<Moment>,
    /// What the latest reads had in common. It is forgotten when nobody has needed one for a while.
    streak: Streak,
}

#[derive(Default)]
struct Streak {
    last_reply: Option<Moment>,
    unconfirmed: u32,
    slow: bool,
}

impl NodeChecks {
    pub fn of(&mut self, node: &NodeName) -> &mut NodeCheckState {
        self.0.entry(node.clone()).or_default()
    }

    pub fn get(&mut self, node: &NodeName) -> Option<&mut NodeCheckState> {
        self.0.get_mut(node)
    }

    pub fn waiting_on(&self, node: &NodeName) -> BTreeSet<Uid> {
        self.0.get(node).map(|it| it.waiting.clone()).unwrap_or_default()
    }

    pub fn forget(&mut self, node: &NodeName) {
        self.0.remove(node);
    }
}

impl NodeCheckState {
    pub fn is_good(&self, now: Moment) -> bool {
        self.good_until.is_some_and(|until| now < until)
    }

    pub fn invalidate(&mut self) {
        self.good_until = None;
    }

    /// Whether the caller should send a read: true unless one is in flight.
    pub fn begin_read(&mut self, now: Moment) -> bool {
        if self.streak.last_reply.is_some_and(|at| now.since(at) > 2 * OUTAGE) {
            self.streak = Streak::default();
        }
        !std::mem::replace(&mut self.reading, true)
    }

    /// The read bore out the view.
    pub fn confirmed(&mut self, sent: Moment, now: Moment) {
        // A slow reply may be old news, so it is asked for again. If the server is simply that
        // slow, the second one has to do, or no pod would ever leave.
        let slow = now >= sent + FRESH_FOR;
        let counts_from = if slow && self.streak.slow { now } else { sent };
        self.good_until = Some(counts_from + FRESH_FOR);
        self.streak.slow = slow;
        self.streak.unconfirmed = 0;
        self.end_read(now);
    }

    /// The read failed, or disagreed with the view. Returns how many in a row have.
    pub fn unconfirmed(&mut self, now: Moment) -> u32 {
        self.streak.unconfirmed = self.streak.unconfirmed.saturating_add(1);
        self.invalidate();
        self.end_read(now);
        self.streak.unconfirmed
    }

    fn end_read(&mut self, now: Moment) {
        self.reading = false;
        self.streak.last_reply = Some(now);
    }
}

/// Finds outages in the reads of all nodes together: watches are served from a cache and can outlast
/// etcd, which reads cannot.
#[derive(Default)]
pub struct Outage {
    /// From when the first of a run of failed reads was sent, to when the last one failed.
    failing: Option<(Moment, Moment)>,
}

impl Outage {
    /// Notes a read, and returns whether it ends an outage.
    pub fn ends_with(&mut self, failure: Option<&Failure>, sent: Moment, now: Moment) -> bool {
        // While nothing was asked, as when a retry waited in line, nothing was known to fail.
        let run = self.failing.take().filter(|&(_, last)| sent.since(last) <= LONGEST_GAP);
        match failure.map(|it| it.kind) {
            None => return run.is_some_and(|(first, _)| now.since(first) > OUTAGE),
            Some(FailureKind::Denied | FailureKind::Overloaded) => self.failing = run,
            Some(_) => self.failing = Some((run.map_or(sent, |(first, _)| first), now)),
        }
        false
    }
}
