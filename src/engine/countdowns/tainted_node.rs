//! A node that has `NoExecute` taints or is being drained, and since when it has had each taint.

use std::{collections::BTreeSet, sync::Arc};

use super::loops::Loops;
use crate::{
    model::{HoldUntil, Moment, Node, Now, Taint, Uid},
    policy::{LabelKeys, Policy},
};

/// A taint, with what is known of its past.
#[derive(Clone)]
pub struct ActiveTaint {
    pub taint: Arc<Taint>,
    /// It has surely been there, with this value, since then.
    pub since: Moment,
    /// It has been there since then, whatever its value. A swap within an outage keeps this.
    pub arrived: Moment,
    /// It removes nothing before then.
    pub grace_ends: Moment,
}

/// A node whose pods are followed.
pub struct TaintedNode {
    /// As the watch last showed it.
    pub node: Node,
    /// Which of its labels were kept.
    pub label_keys: LabelKeys,
    pub taints: Vec<ActiveTaint>,
    /// The `NoSchedule` taints that a rule with `drain` or `unblockDrain` names.
    pub drains: Vec<ActiveTaint>,
    pub loops: Loops,
    /// Its annotation keeps every pod until then.
    pub held_until: Moment,
    pub pods: BTreeSet<Uid>,
    /// How many of those have a due time.
    pub leaving: usize,
    /// Its pods have been listed once, so any pod that is new from here on has just arrived.
    pub populated: bool,
    /// The Node is gone, and only running countdowns keep this entry.
    pub deleted: bool,
}

impl TaintedNode {
    /// Begins to follow `node`, whose taints have been there since `arrived` says.
    pub fn new(
        node: Node,
        policy: &Policy,
        now: Now,
        arrived: impl Fn(&Node, &Taint) -> Moment,
    ) -> Self {
        let activate = |taint: &Arc<Taint>| ActiveTaint {
            taint: taint.clone(),
            since: arrived(&node, taint),
            arrived: arrived(&node, taint),
            grace_ends: Moment::LONG_AGO,
        };
        Self {
            taints: node.taints.iter().map(activate).collect(),
            drains: drains_of(&node, policy).map(activate).collect(),
            held_until: hold_end(&node, now),
            node,
            label_keys: policy.node_keys.clone(),
            loops: Loops::default(),
            pods: BTreeSet::new(),
            leaving: 0,
            populated: false,
            deleted: false,
        }
    }

    /// Takes the node's next state. A taint or a value that is new counts from `now`.
    pub fn update(&mut self, node: Node, policy: &Policy, now: Now) {
        let has = |key: &str| node.repelling_taints().any(|it| *it.key == *key);
        let had =
            |key: &str| self.taints.iter().chain(&self.drains).any(|it| *it.taint.key == *key);
        let is_removed = |key: &str| {
            self.taints.iter().any(|it| *it.taint.key == *key)
                && node.taints.iter().all(|it| *it.key != *key)
        };
        self.loops.keep_only(|key| has(key) && had(key) && !is_removed(key));
        let activate = |taint: &Arc<Taint>, earlier: &[ActiveTaint]| {
            let carried_on = taint.predecessor(earlier, |old| &old.taint);
            let unchanged = carried_on
                .filter(|old| old.taint.key == taint.key && old.taint.value == taint.value);
            ActiveTaint {
                taint: taint.clone(),
                since: unchanged.map_or(now.moment, |old| old.since),
                arrived: carried_on.map_or(now.moment, |old| old.arrived),
                grace_ends: carried_on.map_or(Moment::LONG_AGO, |old| old.grace_ends),
            }
        };
        self.taints = node.taints.iter().map(|it| activate(it, &self.taints)).collect();
        self.drains = drains_of(&node, policy).map(|it| activate(it, &self.drains)).collect();
        if node.hold != self.node.hold {
            self.held_until = hold_end(&node, now);
        }
        (self.node, self.label_keys) = (node, policy.node_keys.clone());
        self.deleted = false;
    }

    /// Whether its pods are needed.
    pub fn is_of_interest(&self) -> bool {
        !(self.taints.is_empty() && self.drains.is_empty())
    }

    /// Forgets the labels with any other key.
    pub fn keep_labels(&mut self, keys: &LabelKeys) {
        self.label_keys = if keys.is_subset(&self.label_keys) {
            keys.clone()
        } else {
            Arc::new(&**keys & &*self.label_keys)
        };
        self.node.labels = self.node.labels.only(keys);
    }

    /// Forgets each taint that may have left and come back since the node was last seen. A new Node
    /// of the same name carries none on.
    pub fn doubt_rewritten_taints(&mut self, next: &Node) {
        if next.uid != self.node.uid {
            self.taints.clear();
            self.drains.clear();
        }
        let unwritten = next.taints_written == self.node.taints_written;
        let is_unbroken = |old: &ActiveTaint, among: &[Arc<Taint>]| {
            among.iter().any(|new| {
                new.key == old.taint.key
                    && new.time_added == old.taint.time_added
                    && (new.time_added.is_some() || unwritten)
            })
        };
        self.taints.retain(|old| is_unbroken(old, &next.taints));
        self.drains.retain(|old| is_unbroken(old, &next.no_schedule));
    }

    /// Keeps the present `not-ready` and `unreachable` taints from removing anything until `ends`.
    pub fn grant_grace(&mut self, ends: Moment) {
        for active in self.taints.iter_mut().filter(|it| it.taint.is_outage()) {
            active.grace_ends = ends;
        }
    }

    pub fn is_dead(&self) -> bool {
        self.taints.iter().any(|it| it.taint.means_dead_node())
    }

    pub fn is_end_of_grace(&self, at: Moment) -> bool {
        self.taints.iter().any(|it| it.grace_ends == at)
    }

    /// Whether a consistent read shows the taints, the hold and the labels that the pods were judged against.
    ///
    /// A later write that left them equal does not pass: it may hide a taint taken off and put
    /// back.
    pub fn is_confirmed_by(&self, read: &Node) -> bool {
        let view = &self.node;
        let unwritten = read.uid == view.uid && read.taints_written == view.taints_written;
        read.taints == view.taints
            && self
                .drains
                .iter()
                .all(|it| read.no_schedule.iter().any(|read| read.key == it.taint.key))
            && read.hold == view.hold
            && read.labels.only(&self.label_keys) == view.labels
            && (unwritten || read.version <= view.version)
    }
}

fn drains_of<'a>(node: &'a Node, policy: &Policy) -> impl Iterator<Item = &'a Arc<Taint>> {
    node.no_schedule.iter().filter(|it| policy.takes_for_drain(it))
}

fn hold_end(node: &Node, now: Now) -> Moment {
    match node.hold {
        Some(HoldUntil::Time(time)) => now.moment_of(time),
        Some(HoldUntil::Unreadable(_)) | None => Moment::LONG_AGO,
    }
}
