//! What every plan on one snapshot looks up.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::Controller;
use crate::{
    forecast::{
        admission::quota::Quotas,
        owner::Owner,
        scheduler::AssumedPodId,
        snapshot::{PodRecord, Snapshot, replica_set_uid},
    },
    model::{NodeName, Pod, ReplicaSetRef, SelectorIndex, Timestamp, Uid},
};

/// A pod's place in the snapshot.
pub type Position = usize;

/// The active pods of an owner: those on nodes, and the pending ones.
type Members<'a> = (Vec<Position>, Vec<&'a PodRecord>);

pub struct Lookup<'a> {
    pub snapshot: &'a Snapshot,
    pub controller: &'a Controller,
    /// The time of the change.
    pub wall: Timestamp,
    /// What the scheduler's view calls each pod.
    pub assumed_pods: Vec<Option<AssumedPodId>>,
    /// Before any pod leaves.
    pub quotas: Quotas<'a>,
    /// The nodes that lose pods with no change, if that is known.
    pub busy_nodes: Option<HashSet<NodeName>>,
    /// The pending pods that get no node before any pod leaves.
    pub unscheduled: Vec<&'a PodRecord>,
    on_node: HashMap<&'a str, Vec<Position>>,
    members: HashMap<(&'a str, &'a Owner), Members<'a>>,
    budgets: HashMap<&'a str, SelectorIndex>,
}

impl<'a> Lookup<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        controller: &'a Controller,
        assumed_pods: Vec<Option<AssumedPodId>>,
        wall: Timestamp,
    ) -> Self {
        let (on_node, members, budgets) = Default::default();
        let mut this = Self {
            snapshot,
            controller,
            wall,
            assumed_pods,
            quotas: Quotas::new(&snapshot.limits),
            busy_nodes: None,
            unscheduled: Vec::new(),
            on_node,
            members,
            budgets,
        };
        for (position, record) in snapshot.pods.iter().enumerate() {
            this.on_node.entry(&record.pod.node).or_default().push(position);
            if snapshot.is_about_to_go(record) {
                this.quotas.release(&record.present, &[]);
            }
            if let Some(key) = key_of(record).filter(|_| record.is_active()) {
                this.members.entry(key).or_default().0.push(position);
            }
        }
        for (key, record) in snapshot.pending.iter().filter_map(|it| Some((key_of(it)?, it))) {
            this.members.entry(key).or_default().1.push(record);
        }
        for (number, budget) in snapshot.budgets.iter().enumerate() {
            this.budgets
                .entry(&budget.namespace)
                .or_default()
                .insert(number, budget.selector.as_ref());
        }
        this
    }

    pub fn pods_on(&self, node: &str) -> &[Position] {
        self.on_node.get(node).map_or(&[], Vec::as_slice)
    }

    /// The active pods that have the same owner, itself included: those on nodes, and the pending ones.
    pub fn siblings(&self, position: Position) -> (&[Position], &[&PodRecord]) {
        key_of(&self.snapshot.pods[position])
            .map_or((&[], &[]), |(namespace, owner)| self.members(namespace, owner))
    }

    pub fn members<'b>(
        &'b self,
        namespace: &'b str,
        owner: &'b Owner,
    ) -> (&'b [Position], &'b [&'b PodRecord]) {
        self.members
            .get(&(namespace, owner))
            .map_or((&[], &[]), |(bound, pending)| (bound, pending))
    }

    /// The places in the snapshot of the budgets that may select the pod.
    pub fn budgets_of(&self, position: Position) -> impl Iterator<Item = usize> {
        let pod = &self.snapshot.pods[position].present;
        self.budgets.get(&*pod.namespace).into_iter().flat_map(|it| it.find(&pod.labels))
    }

    /// The pod as the simulated API server has it.
    pub fn pod_at(&self, position: Position) -> Pod {
        let pod = &self.snapshot.pods[position].pod;
        let owner = |it: &Arc<ReplicaSetRef>| {
            Arc::new(ReplicaSetRef {
                uid: replica_set_uid(&pod.namespace, &it.name),
                ..ReplicaSetRef::clone(it)
            })
        };
        Pod {
            uid: uid_at(position),
            replica_set: pod.replica_set.as_ref().map(owner),
            ..pod.clone()
        }
    }
}

pub fn key_of(record: &PodRecord) -> Option<(&str, &Owner)> {
    Some((&record.pod.namespace, record.owner.as_deref()?))
}

/// Like any API server, the simulated one gives its pods their UIDs. They sort as the names do.
pub fn uid_at(position: Position) -> Uid {
    format!("{position:010}").into()
}

pub fn position_of(pod: &Pod) -> Position {
    pod.uid.parse().expect("a UID from `uid_at`")
}
