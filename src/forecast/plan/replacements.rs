//! Makes the pods that take the place of those that leave, and finds them room.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde::Serialize;

use super::{
    lookup::{Lookup, Position, key_of},
    owner_reaction::{OwnerReaction, RemovedPod, ordinal},
};
use crate::{
    forecast::{
        admission::quota::Quotas,
        owner::Owner,
        scheduler::{
            AfterDelete, ClaimSpec, Cluster, Lack, NodeId, NodeInfo, Origin, PodInfo, Problem,
            Schedulability,
        },
        snapshot::{self, PodRecord},
    },
    model::{Detachment, Labels, Moment, NodeName},
};

/// While more replacements than this have no place, they are tried again only after the last pod has left.
const RETRIED_AT_ONCE: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct Replacement {
    pub verdict: Schedulability,
    pub node: Option<NodeName>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    #[serde(skip)]
    pub lack: Option<Lack>,
    /// Where it has taken room and when, whatever the verdict.
    #[serde(skip)]
    pub placed: Option<(NodeId, Moment)>,
    /// None is made because none is needed.
    #[serde(skip)]
    pub is_unwanted: bool,
}

impl Replacement {
    /// Whether it has a node, and can start and stay there.
    pub fn becomes_ready(&self) -> bool {
        self.placed.is_some() && self.problem.is_none()
    }

    pub fn is_worrying(&self) -> bool {
        self.verdict.is_worrying() || self.problem.is_some()
    }

    fn none(message: String, problem: Option<Problem>) -> Self {
        let verdict = Schedulability::NotRecreated;
        Self {
            verdict,
            node: None,
            message,
            hint: None,
            problem,
            lack: None,
            placed: None,
            is_unwanted: false,
        }
    }
}

pub struct ReplacementPods<'a> {
    lookup: &'a Lookup<'a>,
    cluster: &'a mut Cluster,
    quotas: Quotas<'a>,
    /// These are by the old pod.
    made: BTreeMap<Position, Replacement>,
    /// The pods that their owners have lost, each with its rank among those.
    lost: HashMap<Position, u32>,
    losses: HashMap<(&'a str, &'a Owner), u32>,
    /// Those whose replacement has yet to be tried, and those whose replacement has no place.
    fresh: Vec<Position>,
    waiting: Vec<Position>,
    /// The claims that were made for those, which count against their quotas as they do.
    admitted: HashMap<Position, Vec<Arc<ClaimSpec>>>,
    /// The pods that have left since those were tried.
    departed: Vec<Position>,
    /// The pods that were pending before, and still are.
    pending: Vec<&'a PodRecord>,
    /// The owners of those that have got a node since.
    overtaken: HashSet<(&'a str, &'a Owner)>,
}

impl<'a> ReplacementPods<'a> {
    pub fn new(lookup: &'a Lookup<'a>, cluster: &'a mut Cluster) -> Self {
        let (made, lost, losses, fresh, waiting, admitted, departed) = Default::default();
        let quotas = lookup.quotas.clone();
        Self {
            lookup,
            cluster,
            quotas,
            made,
            lost,
            losses,
            fresh,
            waiting,
            admitted,
            departed,
            pending: lookup.unscheduled.clone(),
            overtaken: HashSet::new(),
        }
    }

    pub fn of(&self, position: Position) -> Option<&Replacement> {
        self.made.get(&position)
    }

    /// The pod was evicted or deleted.
    pub fn left(&mut self, position: Position) {
        let record = &self.lookup.snapshot.pods[position];
        match self.lookup.assumed_pods[position].and_then(|it| self.cluster.delete(it)) {
            None => {}
            Some(AfterDelete::StaysTerminating) => {
                self.quotas.release_all_but_the_object(&record.present);
            }
            Some(AfterDelete::Gone) => {
                let ephemeral = record.template.claims.iter().filter_map(|it| match &it.origin {
                    Origin::Ephemeral(spec) => Some(self.lookup.snapshot.storage.defaulted(spec)),
                    _ => None,
                });
                self.quotas.release(&record.present, &ephemeral.collect::<Vec<_>>());
            }
        }
        self.departed.push(position);
        self.disown(position);
    }

    /// The pod stays, with a label that the scheduler sees, and its owner no longer counts it.
    pub fn detach(&mut self, position: Position) {
        let labels = Detachment::relabel(&self.lookup.snapshot.pods[position].present.labels);
        self.set_labels(position, Arc::new(labels));
        self.disown(position);
    }

    pub fn node_infos(&self) -> &[NodeInfo] {
        self.cluster.node_infos()
    }

    fn set_labels(&mut self, position: Position, labels: Arc<Labels>) {
        if let Some(id) = self.lookup.assumed_pods[position] {
            self.cluster.set_labels(id, labels);
        }
    }

    /// Its owner no longer counts the pod, though it may still be there.
    fn disown(&mut self, position: Position) {
        let record = &self.lookup.snapshot.pods[position];
        // Such a Job counts a terminating pod until it has stopped.
        let is_awaited = |&(namespace, owner): &(&str, &Owner)| {
            let owner = self.lookup.snapshot.owner(namespace, owner);
            !record.finished && owner.is_some_and(|it| it.job.waits_for_failure)
        };
        self.lost.entry(position).or_insert_with(|| {
            let losses = key_of(record)
                .filter(|it| record.is_active() || is_awaited(it))
                .map(|it| self.losses.entry(it).or_default());
            losses.map_or(0, |losses| {
                *losses += 1;
                *losses
            })
        });
        if self.of(position).is_none_or(|it| it.placed.is_none()) {
            self.waiting.retain(|&it| it != position);
            self.fresh.push(position);
        }
    }

    /// The pod is back with its owner, which drops a replacement that has no place.
    pub fn adopt(&mut self, position: Position) {
        self.set_labels(position, self.lookup.snapshot.pods[position].present.labels.clone());
        self.fresh.retain(|&it| it != position);
        self.waiting.retain(|&it| it != position);
    }

    /// Makes the pods that are missing. Returns those that got a node.
    pub fn fill(&mut self, now: Moment) -> Vec<Position> {
        let departed = std::mem::take(&mut self.departed);
        self.retry_pending(&departed);
        if self.waiting.len() <= RETRIED_AT_ONCE && !departed.is_empty() {
            self.fresh.splice(..0, std::mem::take(&mut self.waiting));
        }
        let (pods, mut placed) = (&self.lookup.snapshot.pods, Vec::new());
        while !self.fresh.is_empty() {
            let mut fresh = std::mem::take(&mut self.fresh);
            fresh.sort_by_key(|&it| Reverse(pods[it].present.requirements.priority.value));
            // By name, a StatefulSet's tenth pod would come before its second.
            for siblings in fresh.chunk_by_mut(|&a, &b| key_of(&pods[a]) == key_of(&pods[b])) {
                siblings.sort_by_key(|&it| ordinal(&pods[it]));
            }
            fresh.retain(|&it| self.make(it, now));
            // One that needs another pod to be there may have it now.
            if !fresh.is_empty() && self.waiting.len() <= RETRIED_AT_ONCE {
                self.fresh = std::mem::take(&mut self.waiting);
            }
            placed.append(&mut fresh);
        }
        placed
    }

    /// A pod that one of its namespace kept from a node was there before the replacements, and comes first.
    fn retry_pending(&mut self, departed: &[Position]) {
        let minds_others = |it: &PodInfo| {
            !(it.requirements.pod_terms.is_empty()
                && it.requirements.spread.is_empty()
                && it.claims.is_empty())
        };
        let mut tries = 0..RETRIED_AT_ONCE;
        self.pending.retain(|&record| {
            let pod = &record.present;
            let mut gone = departed.iter().map(|&it| &self.lookup.snapshot.pods[it].present);
            let may_be_free = gone
                .any(|it| it.namespace == pod.namespace && (minds_others(it) || minds_others(pod)));
            let is_scheduled = may_be_free
                && tries.next().is_some()
                && snapshot::schedule_pending(self.cluster, record).is_some();
            self.overtaken.extend(key_of(record).filter(|_| is_scheduled));
            !is_scheduled
        });
    }

    /// `stuck` never leave, and are answered for as if they did in the end.
    pub fn finish(mut self, stuck: &[Position], now: Moment) -> BTreeMap<Position, Replacement> {
        self.fresh.append(&mut self.waiting);
        self.fill(now);
        for &position in stuck {
            self.left(position);
        }
        self.departed.clear();
        self.fill(Moment::NEVER);
        // A Job that fails takes the pods that it has made with it.
        for position in self.made.keys().copied().collect::<Vec<_>>() {
            let (reaction, ..) = self.outlook(position, Moment::START);
            if let OwnerReaction::None(message, problem @ Some(Problem::JobFails)) = reaction {
                self.made.insert(position, Replacement::none(message, problem));
            }
        }
        self.made
    }

    /// Returns whether it got a node.
    fn make(&mut self, position: Position, now: Moment) -> bool {
        let (reaction, pod, backoff) = self.outlook(position, now);
        let doubt = match reaction {
            OwnerReaction::Recreates => None,
            OwnerReaction::Doubtful(cause) => Some(cause),
            OwnerReaction::None(message, problem) => {
                self.waiting
                    .extend((problem == Some(Problem::WaitsForEarlierPod)).then_some(position));
                self.made.insert(position, Replacement::none(message, problem));
                return false;
            }
            OwnerReaction::Unwanted(message) => {
                self.made.insert(
                    position,
                    Replacement { is_unwanted: true, ..Replacement::none(message, None) },
                );
                return false;
            }
        };
        if let Some(claims) = self.admitted.remove(&position) {
            self.quotas.release(&pod, &claims);
        }
        let mut placement = self.quotas.judge(self.cluster, &pod);
        if let Some(cause) = doubt {
            placement.doubt(self.cluster, &cause);
        }
        if placement.lack.is_some_and(|it| it != Lack::Admission) {
            self.admitted.insert(position, placement.new_claims.clone());
            if key_of(&self.lookup.snapshot.pods[position])
                .is_some_and(|it| self.overtaken.contains(&it))
            {
                placement.doubt(
                    self.cluster,
                    "Either it or a sibling that is pending now gets the free place.",
                );
            }
        }
        let node = self.quotas.create(self.cluster, &pod, &placement).and(placement.likely());
        self.waiting.extend(placement.lack.map(|_| position));
        let replacement = Replacement {
            verdict: placement.verdict,
            node: placement.node(self.cluster),
            message: placement.message,
            hint: placement.hint,
            problem: placement.problem,
            lack: placement.lack,
            placed: node.map(|it| (it, now + backoff)),
            is_unwanted: false,
        };
        self.made.insert(position, replacement);
        node.is_some()
    }

    /// What the owner does, the pod that it would make, and how long it waits to.
    fn outlook(&self, position: Position, now: Moment) -> (OwnerReaction, PodInfo, Duration) {
        let pods = &self.lookup.snapshot.pods;
        let node_info = |position: Position| {
            self.cluster.find(&pods[position].pod.node).map(|it| self.cluster.node_info(it))
        };
        let recovers = |sibling: Position| match self.of(sibling) {
            Some(replacement) => Some(replacement.becomes_ready()),
            None if node_info(sibling).is_some_and(NodeInfo::keeps_terminating_pods) => Some(false),
            None => (pods[sibling].pod.ready && pods[sibling].is_active()).then_some(true),
        };
        let removed = RemovedPod {
            lookup: self.lookup,
            position,
            node_info: node_info(position),
            rank: self.lost[&position],
            losses: key_of(&pods[position])
                .and_then(|it| self.losses.get(&it))
                .copied()
                .unwrap_or(0),
            recovers: &recovers,
            now,
        };
        (removed.reaction(), removed.replacement(), removed.backoff())
    }
}
