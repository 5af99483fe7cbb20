//! Simulated `ReplicaSet`s, for the pods that are replaced first. A replacement is placed while the old pod
//! is still there, and is available at once if it fits.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    lookup::{Lookup, Position, position_of, uid_at},
    replace_first::ReplaceFirst,
    replacements::{Replacement, ReplacementPods},
};
use crate::{
    engine::{
        Answer, Engine, Input, PodEvent, Progress, ReplacementCall, ReplacementNotice,
        ReplacementStep, Reply, WorkloadState, dry_run::DryRun,
    },
    forecast::{
        owner::{Owner, OwnerKind},
        scheduler::{NodeInfo, Problem},
    },
    model::{
        Node, Now, Pod, Replica, ReplicaSetRef, ResourceVersion, Selector, Timestamp, Workload,
        WorkloadKey,
    },
    policy::RuleNames,
};

pub struct ReplicaSets<'a> {
    lookup: &'a Lookup<'a>,
    pub replacements: ReplacementPods<'a>,
    /// The pods of each workload that the engine has asked about.
    sets: HashMap<WorkloadKey, Vec<Pod>>,
    gone: HashSet<Position>,
    /// The engine's last word on each pod.
    pub outcomes: HashMap<Position, (ReplaceFirst, RuleNames)>,
    version: ResourceVersion,
}

impl<'a> ReplicaSets<'a> {
    pub fn new(lookup: &'a Lookup<'a>, replacements: ReplacementPods<'a>) -> Self {
        let (sets, gone, outcomes, version) = Default::default();
        Self { lookup, replacements, sets, gone, outcomes, version }
    }

    /// Answers the calls that are to be made at `now`. Returns whether there was any.
    pub fn answer(&mut self, dry_run: &mut DryRun, now: Now) -> bool {
        let mut any = false;
        while let Some(call) = dry_run.poll_replacement_call(now) {
            let answer = match &call {
                ReplacementCall::Search { .. } => Answer::Found(Vec::new()),
                ReplacementCall::ReadWorkload(call) => {
                    match self.workload_of(&call.workload, call.replica_sets.first()) {
                        Ok(workload) => {
                            self.follow(&call.workload, workload, &mut dry_run.engine, now);
                            self.read_workload(&call.workload, workload)
                        }
                        Err(answer) => answer,
                    }
                }
                ReplacementCall::Pod(pod, step) => self.take_step(pod, step, dry_run, now),
            };
            dry_run.engine.finish(Reply::Replacement(call, answer), now);
            any = true;
        }
        any
    }

    /// This comes before [`Self::left`], which may make room for a replacement that had none.
    pub fn note_outcome(&mut self, notice: ReplacementNotice) {
        if !matches!(
            notice.progress,
            Progress::Requested { .. } | Progress::Cancelled(_) | Progress::Delayed(_)
        ) {
            let pod = position_of(&notice.pod);
            let outcome = ReplaceFirst::of(&notice.progress, self.replacements.of(pod));
            self.outcomes.insert(pod, (outcome, notice.rules));
        }
    }

    /// The pod was evicted or deleted. A replacement that leaves is not followed further.
    pub fn left(&mut self, pod: &Pod) {
        if let Some(pods) = self.set_of(pod) {
            pods.retain(|it| it.uid != pod.uid);
        }
        let position = position_of(pod);
        if position < self.lookup.snapshot.pods.len() {
            self.gone.insert(position);
            self.replacements.left(position);
        }
    }

    /// Makes the pods that are missing. Each that becomes Ready gives its budget a disruption back.
    pub fn fill(&mut self, dry_run: &mut DryRun, now: Now) {
        for position in self.replacements.fill(now.moment) {
            let old = &self.lookup.snapshot.pods[position].pod;
            if self.replacements.of(position).is_some_and(Replacement::becomes_ready) && old.ready {
                dry_run.credit(old, now.moment);
            }
            self.arrive(position, &mut dry_run.engine, now);
        }
    }

    fn set_of(&mut self, pod: &Pod) -> Option<&mut Vec<Pod>> {
        self.sets.get_mut(&WorkloadKey::of(pod))
    }

    /// The error is the answer to a read of it.
    fn workload_of(
        &self,
        key: &WorkloadKey,
        owner: Option<&Arc<ReplicaSetRef>>,
    ) -> Result<&'a Workload, Answer> {
        let not_read = |what: &str| {
            Answer::Forbidden(format!("{what} is not in the snapshot, so that cannot be foretold"))
        };
        let name = &owner.ok_or_else(|| not_read("Its ReplicaSet"))?.name;
        match self.lookup.snapshot.workloads.get(&(key.namespace.clone(), name.clone())) {
            None => Err(not_read(&format!("ReplicaSet {name}"))),
            Some(Err(what)) => Err(not_read(what)),
            Some(Ok(workload)) => Ok(workload),
        }
    }

    fn follow(&mut self, key: &WorkloadKey, workload: &Workload, engine: &mut Engine, now: Now) {
        if self.sets.contains_key(key) {
            return;
        }
        let members_of = |uid: &Arc<str>| {
            let name = uid[key.namespace.len() + 1..].to_owned();
            self.lookup
                .members(&key.namespace, &Owner { kind: OwnerKind::ReplicaSet, name })
                .0
                .to_vec()
        };
        let members: Vec<Position> = workload.replica_sets.keys().flat_map(members_of).collect();
        let there = members.iter().filter(|it| !self.gone.contains(it));
        self.sets.insert(key.clone(), there.map(|&it| self.lookup.pod_at(it)).collect());
        for position in members {
            self.arrive(position, engine, now);
        }
    }

    /// Shows the engine the pod's replacement, if it has a node and the engine follows its set.
    fn arrive(&mut self, position: Position, engine: &mut Engine, now: Now) {
        let Some((made, (node, _))) =
            self.replacements.of(position).and_then(|it| Some((it, it.placed?)))
        else {
            return;
        };
        let snapshot = self.lookup.snapshot;
        self.version.0 += 1;
        let old = self.lookup.pod_at(position);
        let replacement = Pod {
            uid: uid_at(snapshot.pods.len() + position),
            version: self.version,
            node: snapshot.nodes[node].node.name.clone(),
            tolerating_since: Some(Timestamp::MAX_UTC),
            ready: !made.problem.is_some_and(Problem::prevents_start),
            detachment: None,
            replica_set: old
                .replica_set
                .map(|it| ReplicaSetRef { controller: true, ..ReplicaSetRef::clone(&it) }.into()),
            ..old
        };
        if let Some(pods) = self.set_of(&replacement) {
            pods.push(replacement.clone());
            engine.handle(Input::Pod(PodEvent::Changed(replacement)), now);
        }
    }

    fn read_workload(&self, key: &WorkloadKey, workload: &Workload) -> Answer {
        let replica = |pod: &Pod| Replica {
            created: pod.tolerating_since,
            ready_since: Some(Timestamp::UNIX_EPOCH),
            unschedulable: None,
            pod: pod.clone(),
        };
        let (mut workload, pods) = (workload.clone(), &self.sets[key]);
        // No rollout goes on in a plan, and no surplus is deleted, so a `ReplicaSet` wants what it has.
        for (uid, set) in &mut workload.replica_sets {
            let own =
                pods.iter().filter(|it| it.replica_set.as_ref().is_some_and(|it| it.uid == *uid));
            let attached = own.filter(|it| it.detachment.is_none()).count();
            if let Some(set) = set {
                set.replicas = attached;
            }
        }
        workload.deployment.iter_mut().for_each(|it| it.is_failing = false);
        let replicas = pods.iter().map(replica).collect();
        Answer::WorkloadRead(Box::new(WorkloadState {
            workload,
            replicas,
            is_budget_behind: false,
        }))
    }

    fn nodes_in_domain(&self, pod: &Pod, topology_keys: &[String], among: &Selector) -> Vec<Node> {
        let model = |info: &NodeInfo| {
            let labels = info.labels.clone();
            let mut node = Node { name: info.name.clone(), labels, ..Node::default() };
            node.set_taints(&info.taints, info.cordoned);
            node
        };
        let all = self.replacements.node_infos();
        let own = all.iter().find(|it| it.name == pod.node).map(model);
        let Some(domain) = own.and_then(|it| it.domain(topology_keys)) else {
            return Vec::new();
        };
        let is_near = |it: &&NodeInfo| domain.matches(&it.labels) && among.matches(&it.labels);
        all.iter().filter(is_near).map(model).collect()
    }

    fn take_step(
        &mut self,
        pod: &Pod,
        step: &ReplacementStep,
        dry_run: &mut DryRun,
        now: Now,
    ) -> Answer {
        let (marks, timed_out) = match step {
            ReplacementStep::DryRunEviction => {
                return Answer::DryRunAnswered { refused: dry_run.eviction_api.would_refuse(pod) };
            }
            ReplacementStep::ListNodesInDomain { topology_keys, among } => {
                return Answer::Nodes(self.nodes_in_domain(pod, topology_keys, among));
            }
            ReplacementStep::EvictOrphan | ReplacementStep::DeleteOrphan => return Answer::Gone,
            ReplacementStep::Detach { marks, .. } => (Some(Box::new(marks.clone())), None),
            ReplacementStep::Reattach { timed_out } => (None, *timed_out),
        };
        let (key, position) = (WorkloadKey::of(pod), position_of(pod));
        if let Ok(workload) = self.workload_of(&key, pod.replica_set.as_ref()) {
            self.follow(&key, workload, &mut dry_run.engine, now);
        }
        self.version.0 += 1;
        // The wall clock stands still, so a detach drops the mark of a time-out, or the next would look like it.
        let mut patched = Pod {
            version: self.version,
            detachment: marks,
            replace_timed_out: timed_out,
            ..pod.clone()
        };
        patched.replica_set.iter_mut().for_each(|it| Arc::make_mut(it).controller = true);
        let snapshot_pods = self.lookup.snapshot.pods.len();
        if let Some(stored) =
            self.set_of(pod).and_then(|it| it.iter_mut().find(|it| it.uid == pod.uid))
        {
            patched.labels.clone_from(&stored.labels);
            stored.clone_from(&patched);
        }
        if position < snapshot_pods && patched.detachment.is_some() {
            self.replacements.detach(position);
        } else if position < snapshot_pods {
            self.replacements.adopt(position);
        }
        dry_run.engine.handle(Input::Pod(PodEvent::Changed(patched.clone())), now);
        self.fill(dry_run, now);
        Answer::Patched(Box::new(patched))
    }
}
