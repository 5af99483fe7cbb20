//! What has become of one node's pods so far. It only takes notes.

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry};

use crate::{
    engine::{
        Notice, NoticeKind, PodEvent, PodList, PodNotice, Progress, ReplacementNotice, Scope,
        stays_through_drain,
    },
    model::{Moment, NodeName, Pod, ResourceVersion, Taint, Uid, WorkloadKey},
};

/// What an interruption waits for, until it has been looked at.
const UNSEEN: &str = "waiting for it to be Ready again";

pub struct DrainRecord {
    scope: Scope,
    /// The pods of the scope that have not begun to leave. One that has been Ready counts as Ready.
    pub present: BTreeMap<Uid, Pod>,
    pub departed: BTreeMap<Uid, Departed>,
    /// The workloads that have lost a Ready pod with no replacement.
    pub interruptions: BTreeMap<WorkloadKey, Interruption>,
    /// The detached pods whose replacement is available, each with the node of that.
    replaced: HashMap<Uid, NodeName>,
}

pub struct Departed {
    pub pod: Pod,
    /// The node of its replacement, if that was available first.
    pub moved_to: Option<NodeName>,
}

#[derive(Clone)]
pub struct Interruption {
    pub since: Moment,
    /// The names of the pods that it has lost.
    pub pods: BTreeMap<Uid, String>,
    /// That of the write by which the last of them began to leave, once the watch has shown it.
    pub version: ResourceVersion,
    pub recovery: Recovery,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// With what it waits for, in words.
    Awaited(String),
    Back(Moment),
    /// It is back but for these pods, which only this node can take.
    BackBut(Vec<String>),
    /// It is no Deployment or `StatefulSet`, or has gone.
    NotAwaited,
}

impl DrainRecord {
    /// `lost_earlier` has the names of the pods that left under an earlier run.
    pub fn new(
        scope: Scope,
        lost_earlier: BTreeMap<WorkloadKey, BTreeSet<String>>,
        now: Moment,
    ) -> Self {
        let interruption = |(workload, names): (WorkloadKey, BTreeSet<String>)| {
            // Their UIDs are not known, and no pod that is there has one of these.
            let pods = names.into_iter().map(|it| (it.as_str().into(), it)).collect();
            (workload, Interruption { pods, ..Interruption::beginning(now) })
        };
        let (present, departed, replaced) = Default::default();
        let interruptions = lost_earlier.into_iter().map(interruption).collect();
        Self { scope, present, departed, interruptions, replaced }
    }

    /// Takes all the pods of the node. One that was there and is not has left while the watch was down.
    pub fn listed(&mut self, list: &PodList, now: Moment) {
        let is_missing = |pod: &&Pod| {
            pod.version <= list.version && list.pods.iter().all(|it| it.uid != pod.uid)
        };
        for pod in self.present.values().filter(is_missing).cloned().collect::<Vec<_>>() {
            self.depart(&pod, now);
        }
        for pod in &list.pods {
            if !pod.terminating || self.present.contains_key(&pod.uid) {
                self.observe(&PodEvent::Changed(pod.clone()), now);
            }
        }
    }

    pub fn observe(&mut self, event: &PodEvent, now: Moment) {
        let pod = event.pod();
        if !self.scope.has(pod) {
            self.present.remove(&pod.uid);
        } else if event.is_departure() {
            self.depart(pod, now);
        } else if !self.departed.contains_key(&pod.uid) {
            // It may be this drain that has cost it its readiness, by evicting a pod that it needs.
            let ready = pod.ready || self.present.get(&pod.uid).is_some_and(|it| it.ready);
            self.present.insert(pod.uid.clone(), Pod { ready, ..pod.clone() });
        }
    }

    pub fn take_notice(&mut self, notice: &Notice, now: Moment) {
        match notice {
            Notice::Replacement(ReplacementNotice { pod, progress, .. }) => match progress {
                Progress::Ready { node, .. } => {
                    self.replaced.insert(pod.uid.clone(), node.clone());
                }
                Progress::Gone | Progress::Delayed(_) => {}
                _ => drop(self.replaced.remove(&pod.uid)),
            },
            // The watch may break off before it shows this.
            Notice::Pod(PodNotice { pod, kind: NoticeKind::Removed(_), .. }) => {
                self.depart(pod, now);
            }
            _ => {}
        }
    }

    /// Whether a pod is still there that a drain would move, but for a rule of the policy.
    pub fn has_exempted_pod(&self) -> bool {
        self.present.values().any(|it| !stays_through_drain(it, &Taint::cordon()))
    }

    /// The interruptions that are not known to be over.
    pub fn awaited(&self) -> impl Iterator<Item = (&WorkloadKey, &Interruption)> {
        self.interruptions.iter().filter(|(_, it)| matches!(it.recovery, Recovery::Awaited(_)))
    }

    /// Takes what a look at the workload has found, unless it has lost another pod since `looked_at`.
    pub fn note_recovery(
        &mut self,
        workload: &WorkloadKey,
        looked_at: &Interruption,
        recovery: Recovery,
    ) {
        if let Some(it) = self
            .interruptions
            .get_mut(workload)
            .filter(|it| (&it.pods, it.version) == (&looked_at.pods, looked_at.version))
        {
            it.recovery = recovery;
        }
    }

    fn depart(&mut self, pod: &Pod, now: Moment) {
        // A pod may have stopped being Ready by the time that the watch shows it leaving.
        let was_ready = self.present.remove(&pod.uid).is_some_and(|it| it.ready);
        if stays_through_drain(pod, &Taint::cordon()) {
            return;
        }
        let departed = match self.departed.entry(pod.uid.clone()) {
            Entry::Vacant(entry) => entry.insert(Departed {
                pod: Pod { ready: pod.ready || was_ready, ..pod.clone() },
                moved_to: self.replaced.remove(&pod.uid),
            }),
            // The reply came first, and tells nothing of that write.
            Entry::Occupied(entry) if pod.terminating && !entry.get().pod.terminating => {
                let departed = entry.into_mut();
                (departed.pod.terminating, departed.pod.version) = (true, pod.version);
                departed
            }
            Entry::Occupied(_) => return,
        };
        if departed.pod.ready && departed.moved_to.is_none() {
            let interruption = self.interruptions.entry(WorkloadKey::of(pod));
            interruption.or_insert_with(|| Interruption::beginning(now)).add(pod);
        }
    }
}

impl Interruption {
    fn beginning(now: Moment) -> Self {
        let (pods, version) = Default::default();
        Self { since: now, pods, version, recovery: Recovery::Awaited(UNSEEN.to_owned()) }
    }

    fn add(&mut self, pod: &Pod) {
        self.pods.insert(pod.uid.clone(), pod.name.clone());
        self.version = self.version.max(pod.version);
        self.recovery = Recovery::Awaited(UNSEEN.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_leaves_while_the_watch_is_down_has_interrupted_its_workload() {
        let pod = |name: &str| Pod {
            uid: name.into(),
            ready: true,
            workload: Some(format!("StatefulSet/{name}").into()),
            ..Pod::new("default".into(), name.into(), "n".into())
        };
        let scope = Scope { nodes: ["n".into()].into(), ..Scope::default() };
        let mut record = DrainRecord::new(scope, BTreeMap::new(), Moment::START);
        let stopping = Pod { terminating: true, ready: false, ..pod("stopping") };
        for pods in [["gone", "stopping", "there"].map(pod).to_vec(), vec![stopping, pod("there")]]
        {
            record.listed(&PodList { version: ResourceVersion::default(), pods }, Moment::START);
        }
        let awaited: Vec<&str> = record.awaited().map(|(workload, _)| &*workload.name).collect();
        assert_eq!(awaited, ["StatefulSet/gone", "StatefulSet/stopping"]);
    }
}
