//! What to do about each pod of one Deployment, from the marks on the pods and the latest read.
//!
//! [`attached`] decides whether a pod is detached, and [`detached`] how that ends. Both keep to two rules:
//!
//! - **A detached pod goes once its Deployment has as many available pods without it as it had with it.**
//! - **Putting a pod back is the dangerous step,** since its `ReplicaSet` then deletes a pod of its own
//!   choice, whatever the budgets say. So it is done seldom, and no eviction follows until that is over.

mod attached;
mod detached;

use std::time::Duration;

pub use self::detached::{CORDON_LAG, PUT_BACK_LIMIT};
use super::{
    action::Action,
    call_history::CallHistory,
    member::Member,
    notice::Shortfall,
    obstacle::Obstacle,
    replicas::{Availability, Observed, Replicas},
};
use crate::{
    engine::{
        Blockage, Control, Role, Scope,
        controls::RateLimitTurn,
        countdowns::{Countdowns, DuePod},
        node_index::NodeIndex,
        pod_lists::PodLists,
        removals::Removals,
    },
    model::{Moment, NodeName, Uid},
};

/// A pod is detached, skipped or put back for its rule only on a read that is this fresh.
const FRESH_READ: Duration = Duration::from_secs(2);

/// The rest of the engine.
pub struct View<'a> {
    pub countdowns: &'a Countdowns,
    pub removals: &'a Removals,
    pub lists: &'a PodLists,
    pub nodes: &'a NodeIndex,
    pub scope: Option<&'a Scope>,
    pub nodes_found: bool,
    pub role: Role,
}

/// Decides on one member after another: the detached first, and then in the order of their due times.
pub struct Reconciler<'a> {
    view: &'a View<'a>,
    observed: &'a Observed,
    reads: &'a CallHistory,
    /// Less the pods that have been let go, or whose eviction is on its way.
    availability: Option<Availability<'a>>,
    /// The replacements that have been named to a pod so far.
    named: Vec<Uid>,
    /// The pods that are detached, or about to be.
    surge: usize,
    /// The detached pods that can serve until another replacement is available.
    lasting: usize,
    /// A pod is on its way out, so the count of the others is about to change.
    one_is_leaving: bool,
    /// A pod is being put back, or its `ReplicaSet` has yet to drop the surplus.
    one_is_put_back: bool,
    /// The detached pods that this process looks after.
    own_detached: Vec<Uid>,
    /// The nodes on which a pod has had its time in vain, and why.
    time_outs: Vec<(NodeName, Blockage)>,
    /// When a pod was last detached, put back or removed.
    progress: Moment,
    now: Moment,
}

impl<'a> Reconciler<'a> {
    /// `surge` counts the members that are detached, or are being.
    pub fn new(
        view: &'a View<'a>,
        (observed, reads): (&'a Observed, &'a CallHistory),
        surge: usize,
        progress: Moment,
        now: Moment,
    ) -> Self {
        let replicas = observed.replicas();
        let mut availability = replicas.map(|it| it.availability(view.countdowns, now));
        if let Some(availability) = &mut availability {
            availability.counted.retain(|it| !view.removals.may_have_removed(&it.uid));
        }
        Self {
            view,
            observed,
            reads,
            availability,
            named: Vec::new(),
            surge: surge.max(replicas.map_or(0, |it| it.detached().count())),
            lasting: 0,
            one_is_leaving: false,
            one_is_put_back: false,
            own_detached: Vec::new(),
            time_outs: Vec::new(),
            progress,
            now,
        }
    }

    /// Takes note of what each decision needs to know of this member. It comes before the first.
    pub fn take_note_of(&mut self, member: &Member) {
        if member.detached.is_some() && !self.is_anothers(member) {
            self.own_detached.push(member.pod.uid.clone());
        }
        if member.left {
            return;
        }
        self.one_is_put_back |= self.awaits_adoption(member);
        if member.detached.is_none() && member.has_timed_out(self.now) {
            let unknown = Blockage::NotReplaced(Obstacle::TimedOut);
            let why = member.earlier.failure.clone().unwrap_or(unknown);
            self.time_outs.push((member.pod.node.clone(), why));
        }
    }

    pub fn reconcile(&mut self, member: &Member) -> Action {
        match (&member.detached, &member.due) {
            _ if member.left => Action::Ordinary,
            (Some(attempt), _) => {
                let action = self.while_detached(member, attempt);
                let is_sent = member.calls.in_flight || member.calls.failures == 0;
                self.one_is_put_back |= action.puts_back() && is_sent;
                action
            }
            (None, Some(due)) => self.while_attached(member, due),
            (None, None) => Action::Ordinary,
        }
    }

    pub fn shortfall(&self, member: &Member) -> Shortfall {
        let known = self.replicas().zip(self.availability.as_ref());
        known.map_or(Shortfall::Unknown, |(it, pods)| it.shortfall(&member.pod, pods, self.now))
    }

    fn replicas(&self) -> Option<&'a Replicas> {
        self.observed.replicas()
    }

    /// The read, if it can be acted on: nothing has gone unseen, and no `ReplicaSet` is about to delete a pod.
    fn steady_replicas(&self) -> Option<&'a Replicas> {
        self.replicas().filter(|it| !it.stale && !it.has_surplus())
    }

    /// Whether there is no read from `time` or later, and nothing says that one cannot be had.
    fn needs_read_since(&self, time: Moment) -> bool {
        self.reads.failures == 0
            && match self.observed {
                Observed::Nothing => true,
                Observed::Obstacle(_) => false,
                Observed::Replicas(it) => it.stale || it.read_at < time,
            }
    }

    fn needs_fresh_read(&self) -> bool {
        self.needs_read_since(self.now - FRESH_READ)
    }

    fn has_fresh_read(&self) -> bool {
        self.replicas().is_some_and(|it| !it.stale && self.now <= it.read_at + FRESH_READ)
    }

    fn control_over(&self, due: &DuePod) -> Option<Control> {
        Some(
            self.view
                .removals
                .controls
                .delay(&due.times, RateLimitTurn::NotNeeded, self.now)?
                .control,
        )
    }

    fn obstacle_to_all(&self) -> Option<Obstacle> {
        match self.observed {
            Observed::Nothing => None,
            Observed::Obstacle(obstacle) => Some(obstacle.clone()),
            Observed::Replicas(it) => Obstacle::in_workload(&it.workload),
        }
    }
}
