//! `ReplicaSet`s on paper, for the pods that are replaced first. A stand-in is placed while the old pod
//! is still there, and is available at once if it fits.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    departures::{position_of, uid_at},
    replace_first::ReplaceFirst,
    replacements::Replacement,
};
use crate::domain::{
    dry_run::DryRun,
    engine::{
        Answer, Call, Engine, Failure, FailureKind, Input, PodEvent, Progress, ReplacementCall,
        ReplacementStep, Reply, Survey,
    },
    forecast::snapshot::Snapshot,
    model::{Detachment, Now, Pod, Replica, ReplicaSetRef, ResourceVersion, Timestamp, Uid},
    policy::RuleNames,
    scheduler::{AssumedPod, AssumedPodId, Cluster},
};

/// The pod that was made in the place of another.
pub struct StandIn {
    pub replacement: Replacement,
    /// `None` while it is Pending.
    pub place: Option<AssumedPod>,
}

pub struct StandIns<'a> {
    snapshot: &'a Snapshot,
    /// Made when the first stand-in needs it.
    cluster: Option<(Cluster, Vec<Option<AssumedPodId>>)>,
    sets: HashMap<Uid, Set>,
    /// By the place in the snapshot of the pod that each stands in for.
    pub made: HashMap<usize, StandIn>,
    /// By the same, the engine's last word on each pod.
    pub outcomes: HashMap<usize, (ReplaceFirst, RuleNames)>,
    /// The pods that have left since the cluster was last used.
    gone: Vec<usize>,
    version: ResourceVersion,
}

#[derive(Default)]
struct Set {
    pods: Vec<Pod>,
    /// The pods that it has lost, and has yet to make up for.
    vacancies: BTreeSet<usize>,
    is_surveyed: bool,
}

/// The pod at this place in the snapshot, as the API server on paper has it.
pub fn pod_at(snapshot: &Snapshot, position: usize) -> Pod {
    let pod = &snapshot.pods[position].pod;
    let owner = |it: &Arc<ReplicaSetRef>| {
        Arc::new(ReplicaSetRef {
            uid: format!("{}/{}", pod.namespace, it.name).into(),
            ..ReplicaSetRef::clone(it)
        })
    };
    Pod { uid: uid_at(position), replica_set: pod.replica_set.as_ref().map(owner), ..pod.clone() }
}

impl<'a> StandIns<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut sets: HashMap<Uid, Set> = HashMap::new();
        let records = snapshot.pods.iter().enumerate();
        let counted = records
            .filter(|(_, it)| it.pod.replica_set.is_some() && !it.finished && !it.pod.terminating);
        for pod in counted.map(|(position, _)| pod_at(snapshot, position)) {
            let uid = pod.replica_set.as_ref().map(|it| it.uid.clone()).unwrap_or_default();
            sets.entry(uid).or_default().pods.push(pod);
        }
        let (made, outcomes, gone, version) = Default::default();
        Self { snapshot, cluster: None, sets, made, outcomes, gone, version }
    }

    /// Answers the calls that are to be made at `now`. Returns whether there was any.
    pub fn answer(&mut self, dry_run: &mut DryRun, now: Now) -> bool {
        let mut any = false;
        while let Some(Call::Replacement(call)) = dry_run.engine.poll_replacement(now) {
            let answer = match &call {
                ReplacementCall::Search { .. } => Answer::Found(Vec::new()),
                ReplacementCall::Survey { namespace, replica_set, .. } => {
                    self.sets.entry(replica_set.uid.clone()).or_default().is_surveyed = true;
                    self.fill(replica_set, dry_run, now);
                    self.survey(namespace, replica_set)
                }
                ReplacementCall::Pod(pod, step) => self.take_step(pod, step, dry_run, now),
            };
            dry_run.engine.finish(Reply::Replacement(call, answer), now);
            any = true;
        }
        any
    }

    /// This comes before [`Self::left`], which may make room for a stand-in that had none.
    pub fn note_outcomes(&mut self, engine: &mut Engine) {
        while let Some(notice) = engine.poll_replacement_notice() {
            if !matches!(notice.progress, Progress::Requested { .. } | Progress::Cancelled(_)) {
                let pod = position_of(&notice.pod);
                self.outcomes.insert(
                    pod,
                    (ReplaceFirst::of(&notice.progress, self.made.get(&pod)), notice.rules),
                );
            }
        }
    }

    /// The pod was evicted or deleted.
    pub fn left(&mut self, pod: &Pod, dry_run: &mut DryRun, now: Now) {
        self.gone.push(position_of(pod));
        if let Some((owner, set)) =
            pod.replica_set.as_ref().and_then(|it| Some((it, self.sets.get_mut(&it.uid)?)))
        {
            set.pods.retain(|it| it.uid != pod.uid);
            set.vacancies.extend(pod.detachment.is_none().then(|| position_of(pod)));
            self.fill(owner, dry_run, now);
        }
    }

    fn survey(&self, namespace: &Arc<str>, owner: &ReplicaSetRef) -> Answer {
        let not_read = |what: &str| {
            let cause = format!("{what} is not in the snapshot, so that cannot be foretold");
            Answer::Failed(Failure::new(FailureKind::Denied, &cause))
        };
        let replica = |pod: &Pod| Replica {
            created: pod.settled,
            ready_since: Some(Timestamp::UNIX_EPOCH),
            unschedulable: None,
            pod: pod.clone(),
        };
        match self.snapshot.workloads.get(&(namespace.clone(), owner.name.clone())) {
            None => not_read(&format!("ReplicaSet {}", owner.name)),
            Some(Err(what)) => not_read(what),
            Some(Ok(workload)) => Answer::Surveyed(Box::new(Survey {
                workload: workload.clone(),
                replicas: self.sets[&owner.uid].pods.iter().map(replica).collect(),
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
        if *step == ReplacementStep::Probe {
            return Answer::Probed { refused: dry_run.eviction_api.would_refuse(pod) };
        }
        let set = pod.replica_set.as_ref().and_then(|it| self.sets.get_mut(&it.uid));
        let Some((owner, (stored, vacancies))) = pod.replica_set.as_ref().zip(set.and_then(|it| {
            Some((it.pods.iter_mut().find(|it| it.uid == pod.uid)?, &mut it.vacancies))
        })) else {
            return Answer::Gone;
        };
        if let ReplacementStep::Detach { hash, at, .. } = step {
            stored.detachment = Some(Box::new(Detachment { hash: hash.clone(), at: Some(*at) }));
            // The wall clock stands still, so the next such mark would look like this one.
            stored.replace_timed_out = None;
            vacancies.insert(position_of(pod));
        } else {
            let timed_out = matches!(step, ReplacementStep::Reattach { timed_out: Some(_) });
            (stored.detachment, stored.replace_timed_out) = (None, timed_out.then_some(now.wall));
            vacancies.remove(&position_of(pod));
        }
        self.version.0 += 1;
        stored.version = self.version;
        let patched = stored.clone();
        dry_run.engine.handle(Input::Pod(PodEvent::Changed(patched.clone())), now);
        self.fill(owner, dry_run, now);
        Answer::Patched(Box::new(patched))
    }

    /// Makes a pod for each vacancy that has room for one, if the engine has asked about the set.
    fn fill(&mut self, owner: &ReplicaSetRef, dry_run: &mut DryRun, now: Now) {
        let Some(set) = self.sets.get_mut(&owner.uid).filter(|it| it.is_surveyed) else {
            return;
        };
        for position in std::mem::take(&mut set.vacancies) {
            let Some(record) = self.snapshot.pods.get(position) else {
                continue;
            };
            let (cluster, ids) = self.cluster.get_or_insert_with(|| self.snapshot.cluster());
            for id in self.gone.drain(..).filter_map(|it| *ids.get(it)?) {
                cluster.remove(id);
            }
            let pod = record.successor();
            let placement = cluster.judge(&pod);
            let node = placement.occupy(cluster, &pod).and(placement.likely());
            let place = node.map(|node| AssumedPod { pod, node, terminating: false });
            self.made.insert(
                position,
                StandIn { replacement: Replacement::of(placement, cluster), place },
            );
            let Some(node) = node else {
                set.vacancies.insert(position);
                continue;
            };
            if set.pods.iter().any(|it| position_of(it) == position) {
                dry_run.eviction_api.credit(&record.pod);
            }
            self.version.0 += 1;
            let stand_in = Pod {
                uid: uid_at(self.snapshot.pods.len() + position),
                version: self.version,
                node: cluster.node_info(node).name.clone(),
                settled: Some(Timestamp::MAX_UTC),
                ready: true,
                detachment: None,
                ..pod_at(self.snapshot, position)
            };
            set.pods.push(stand_in.clone());
            dry_run.engine.handle(Input::Pod(PodEvent::Changed(stand_in)), now);
        }
    }
}
