//! Counts the nodes that are about to lose a pod, for `--max-affected-nodes`.

use std::{collections::HashMap, time::Duration};

use super::NodeLimit;
use crate::domain::{
    engine::wheel::Wheel,
    model::{Moment, NodeName, Pod, Uid},
};

/// A deadline further off than this does not make its node count.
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

/// With no limit, it keeps nothing and is always released.
pub struct Brake {
    limit: Option<NodeLimit>,
    pods: HashMap<Uid, NodeName>,
    /// The pods of `pods` whose deadline is beyond the lookahead.
    far: Wheel<Uid>,
    /// For each affected node, its pods that are not `far`.
    affected: HashMap<NodeName, usize>,
    state: BrakeState,
}

impl Brake {
    pub fn new(limit: Option<NodeLimit>) -> Self {
        Self {
            limit,
            pods: HashMap::new(),
            far: Wheel::default(),
            affected: HashMap::new(),
            state: BrakeState::Released,
        }
    }

    pub fn set_deadline(&mut self, pod: &Pod, deadline: Moment, now: Moment) {
        if self.limit.is_none() {
            return;
        }
        self.clear_deadline(&pod.uid);
        self.pods.insert(pod.uid.clone(), pod.node.clone());
        match deadline.since(now).checked_sub(LOOKAHEAD).filter(|wait| !wait.is_zero()) {
            Some(wait) => self.far.set(pod.uid.clone(), now + wait),
            None => *self.affected.entry(pod.node.clone()).or_default() += 1,
        }
    }

    pub fn clear_deadline(&mut self, uid: &Uid) {
        let Some(node) = self.pods.remove(uid) else {
            return;
        };
        if self.far.is_set(uid) {
            self.far.cancel(uid);
        } else if let Some(pods) = self.affected.get_mut(&node) {
            *pods -= 1;
            if *pods == 0 {
                self.affected.remove(&node);
            }
        }
    }

    pub fn advance(&mut self, now: Moment) {
        for uid in self.far.expire(now) {
            if let Some(node) = self.pods.get(&uid) {
                *self.affected.entry(node.clone()).or_default() += 1;
            }
        }
    }

    pub fn next_wake(&self) -> Moment {
        self.far.next_wake()
    }

    pub fn state(&self) -> BrakeState {
        self.state
    }

    /// Works out the state in a cluster of `nodes`, `unlisted` of which are tainted with their pods
    /// unknown. Returns whether it changed.
    pub fn update(&mut self, unlisted: usize, nodes: usize) -> bool {
        let exceeded_by =
            |count| self.limit.is_some_and(|limit| limit.is_exceeded_by(count, nodes));
        let state = if exceeded_by(self.affected.len()) {
            BrakeState::Engaged
        } else if exceeded_by(self.affected.len() + unlisted) {
            BrakeState::Unsure
        } else {
            BrakeState::Released
        };
        std::mem::replace(&mut self.state, state) != state
    }
}
