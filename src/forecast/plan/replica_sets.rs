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
        Answer, Engine, Failure, FailureKind, Input, PodEvent, Progress, ReplacementCall,
        ReplacementNotice, ReplacementStep, Reply, WorkloadState, dry_run::DryRun,
    },
    forecast::{
        owner::{Owner, OwnerKind},
        scheduler::Problem,
    },
    model::{Detachment, Now, Pod, Replica, ReplicaSetRef, ResourceVersion, Timestamp, Uid},
    policy::RuleNames,
};

pub struct ReplicaSets<'a> {
    lookup: &'a Lookup<'a>,
    pub replacements: ReplacementPods<'a>,
    /// The pods of each `ReplicaSet` that the engine has asked about.
    sets: HashMap<Uid, Vec<Pod>>,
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
                ReplacementCall::ReadWorkload { namespace, replica_set, .. } => {
                    self.follow(namespace, replica_set, &mut dry_run.engine, now);
                    self.read_workload(namespace, replica_set)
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
        if !matches!(notice.progress, Progress::Requested { .. } | Progress::Cancelled(_)) {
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
        self.sets.get_mut(&pod.replica_set.as_ref()?.uid)
    }

    fn follow(&mut self, namespace: &str, owner: &ReplicaSetRef, engine: &mut Engine, now: Now) {
        if self.sets.contains_key(&owner.uid) {
            return;
        }
        let key = Owner { kind: OwnerKind::ReplicaSet, name: owner.name.to_string() };
        let members = self.lookup.members(namespace, &key).0.to_vec();
        let there = members.iter().filter(|it| !self.gone.contains(it));
        self.sets.insert(owner.uid.clone(), there.map(|&it| self.lookup.pod_at(it)).collect());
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
        let replacement = Pod {
            uid: uid_at(snapshot.pods.len() + position),
            version: self.version,
            node: snapshot.nodes[node].node.name.clone(),
            tolerating_since: Some(Timestamp::MAX_UTC),
            ready: !made.problem.is_some_and(Problem::prevents_start),
            detachment: None,
            ..self.lookup.pod_at(position)
        };
        if let Some(pods) = self.set_of(&replacement) {
            pods.push(replacement.clone());
            engine.handle(Input::Pod(PodEvent::Changed(replacement)), now);
        }
    }

    fn read_workload(&self, namespace: &Arc<str>, owner: &ReplicaSetRef) -> Answer {
        let not_read = |what: &str| {
            let cause = format!("{what} is not in the snapshot, so that cannot be foretold");
            Answer::Failed(Failure::new(FailureKind::Denied, &cause))
        };
        let replica = |pod: &Pod| Replica {
            created: pod.tolerating_since,
            ready_since: Some(Timestamp::UNIX_EPOCH),
            unschedulable: None,
            pod: pod.clone(),
        };
        match self.lookup.snapshot.workloads.get(&(namespace.clone(), owner.name.clone())) {
            None => not_read(&format!("ReplicaSet {}", owner.name)),
            Some(Err(what)) => not_read(what),
            Some(Ok(workload)) => Answer::WorkloadRead(Box::new(WorkloadState {
                workload: workload.clone(),
                replicas: self.sets[&owner.uid].iter().map(replica).collect(),
            })),
        }
    }

    fn take_step(
        &mut self,
        pod: &Pod,
        step: &ReplacementStep,
        dry_run: &mut DryRun,
        now: Now,
    ) -> Answer {
        if *step == ReplacementStep::DryRunEviction {
            return Answer::DryRunAnswered { refused: dry_run.eviction_api.would_refuse(pod) };
        }
        let Some(owner) = &pod.replica_set else {
            return Answer::Gone;
        };
        self.follow(&pod.namespace, owner, &mut dry_run.engine, now);
        self.version.0 += 1;
        let (version, position) = (self.version, position_of(pod));
        let Some(stored) =
            self.set_of(pod).and_then(|it| it.iter_mut().find(|it| it.uid == pod.uid))
        else {
            return Answer::Gone;
        };
        if let ReplacementStep::Detach { hash, at, .. } = step {
            stored.detachment = Some(Box::new(Detachment { hash: hash.clone(), at: Some(*at) }));
            // The wall clock stands still, so the next such mark would look like this one.
            stored.replace_timed_out = None;
        } else {
            let timed_out = matches!(step, ReplacementStep::Reattach { timed_out: Some(_) });
            (stored.detachment, stored.replace_timed_out) = (None, timed_out.then_some(now.wall));
        }
        stored.version = version;
        let patched = stored.clone();
        if patched.detachment.is_none() {
            self.replacements.adopt(position);
        } else if position < self.lookup.snapshot.pods.len() {
            self.replacements.disown(position);
        }
        dry_run.engine.handle(Input::Pod(PodEvent::Changed(patched.clone())), now);
        self.fill(dry_run, now);
        Answer::Patched(Box::new(patched))
    }
}
