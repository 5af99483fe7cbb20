//! Counts the nodes that are about to lose a pod, for `--max-affected-nodes`.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::NodeLimit;
use crate::{
    engine::{
        pod_lists::UnlistedNodes,
        priority::{ByClass, Class},
        wheel::Wheel,
    },
    model::{Moment, NodeName, Pod, Uid, Urgency},
};

/// A due time further off than this does not make its node count.
const LOOKAHEAD: Duration = Duration::from_hours(1);

/// Whether removals may go on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BrakeState {
    #[default]
    Released,
    /// Nodes whose pods are still being listed could engage it, so nothing is removed until that is
    /// known.
    Unsure,
    Engaged,
}

/// Planned taints cannot brake a failover: for that, only dead nodes count.
///
/// With no limit, it keeps nothing and is always released.
pub struct Brake {
    limit: Option<NodeLimit>,
    pods: HashMap<Uid, NodeName>,
    /// The pods of `pods` whose due time is beyond the lookahead.
    far: Wheel<Uid>,
    /// For each affected node, its pods that are not `far`.
    affected: HashMap<NodeName, usize>,
    /// The nodes that are dead, and how many of them are affected.
    dead: HashSet<NodeName>,
    dead_affected: usize,
    states: ByClass<BrakeState>,
}

impl Brake {
    pub fn new(limit: Option<NodeLimit>) -> Self {
        Self {
            limit,
            pods: HashMap::new(),
            far: Wheel::default(),
            affected: HashMap::new(),
            dead: HashSet::new(),
            dead_affected: 0,
            states: ByClass::default(),
        }
    }

    pub fn set_due_time(&mut self, pod: &Pod, due_time: Moment, now: Moment) {
        if self.limit.is_none() {
            return;
        }
        self.clear_due_time(&pod.uid);
        self.pods.insert(pod.uid.clone(), pod.node.clone());
        match due_time.since(now).checked_sub(LOOKAHEAD).filter(|wait| !wait.is_zero()) {
            Some(wait) => self.far.set(pod.uid.clone(), now + wait),
            None => self.affect(pod.node.clone()),
        }
    }

    pub fn clear_due_time(&mut self, uid: &Uid) {
        let Some(node) = self.pods.remove(uid) else {
            return;
        };
        if self.far.is_set(uid) {
            self.far.cancel(uid);
        } else if let Some(pods) = self.affected.get_mut(&node) {
            *pods -= 1;
            if *pods == 0 {
                self.affected.remove(&node);
                self.dead_affected -= usize::from(self.dead.contains(&node));
            }
        }
    }

    pub fn advance(&mut self, now: Moment) {
        for uid in self.far.expire(now) {
            if let Some(node) = self.pods.get(&uid) {
                self.affect(node.clone());
            }
        }
    }

    pub fn next_wake(&self) -> Moment {
        self.far.next_wake()
    }

    pub fn set_urgency(&mut self, node: &NodeName, urgency: Urgency) {
        let affected = usize::from(self.affected.contains_key(node));
        if self.dead.remove(node) {
            self.dead_affected -= affected;
        }
        if self.limit.is_some() && urgency != Urgency::Planned {
            self.dead.insert(node.clone());
            self.dead_affected += affected;
        }
    }

    pub fn state(&self, class: Class) -> BrakeState {
        self.states[class]
    }

    /// Works out the states in a cluster of `nodes`, and returns whether either changed.
    pub fn update(&mut self, unlisted: UnlistedNodes, nodes: usize) -> bool {
        let exceeded_by =
            |count| self.limit.is_some_and(|limit| limit.is_exceeded_by(count, nodes));
        let state = |affected, unlisted| {
            if exceeded_by(affected) {
                BrakeState::Engaged
            } else if exceeded_by(affected + unlisted) {
                BrakeState::Unsure
            } else {
                BrakeState::Released
            }
        };
        let states = ByClass {
            planned: state(self.affected.len(), unlisted.all),
            urgent: state(self.dead_affected, unlisted.dead),
        };
        std::mem::replace(&mut self.states, states) != states
    }

    fn affect(&mut self, node: NodeName) {
        let is_dead = self.dead.contains(&node);
        let pods = self.affected.entry(node).or_default();
        self.dead_affected += usize::from(is_dead && *pods == 0);
        *pods += 1;
    }
}
