//! What each kind of owner does when one of its pods is removed.

use std::{sync::Arc, time::Duration};

use super::lookup::{Lookup, Position};
use crate::{
    forecast::{
        owner::{
            Owner, OwnerKind, OwnerRecord,
            daemon_set::{pinned, runs_daemon},
            job::{JobRules, OnDisruption},
        },
        scheduler::{NodeInfo, PodInfo, Problem},
        snapshot::PodRecord,
    },
    model::{Detachment, HASH_LABEL, Moment, Now},
};

const UNTIL_RELEASED: &str = "until the node is deleted or marked out-of-service";

/// A Job waits this long after a first failure, twice as long after each further one, and at most [`LONGEST_BACKOFF`].
const JOB_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_mins(10);

/// Whether the owner makes a new pod. Each text is a sentence.
pub enum OwnerReaction {
    Recreates,
    /// It may, and this says what that depends on.
    Doubtful(String),
    None(String, Option<Problem>),
    /// Its owner has no use for another.
    Unwanted(String),
}

/// A pod that has left, and what has happened around it.
pub struct RemovedPod<'a> {
    pub lookup: &'a Lookup<'a>,
    pub position: Position,
    /// After the change. `None` if the snapshot lacks it.
    pub node_info: Option<&'a NodeInfo>,
    /// How many of its owner's pods had left when it did, itself included, and how many have by now.
    pub rank: u32,
    pub losses: u32,
    /// Whether a sibling, or the pod in its place, will be Ready. `None` if it is not now, and might.
    pub recovers: &'a dyn Fn(Position) -> Option<bool>,
    pub now: Moment,
}

impl RemovedPod<'_> {
    pub fn reaction(&self) -> OwnerReaction {
        let record = self.record();
        let Some(owner) = record.owner.as_deref() else {
            return none("It has no owner to recreate it.");
        };
        let read = self.owner();
        match &owner.kind {
            OwnerKind::Node => none("It is a static pod, and belongs to its node."),
            OwnerKind::DaemonSet
                if record.pod.terminating
                    || self.stays_terminating()
                    || !self.node_info.is_some_and(|it| runs_daemon(self.template(), it)) =>
            {
                none("It is a DaemonSet's pod, and belongs to its node.")
            }
            _ if record.finished => none("It has finished."),
            _ if read.is_some_and(|it| it.is_terminating) => {
                OwnerReaction::Unwanted(format!("{owner} is being deleted."))
            }
            _ if self.was_replaced(owner) => {
                OwnerReaction::Unwanted(format!("{owner} replaced it when it began to terminate."))
            }
            OwnerKind::ReplicaSet | OwnerKind::ReplicationController => self.of_replica_set(owner),
            OwnerKind::StatefulSet => self.of_stateful_set(owner),
            OwnerKind::Job => self.of_job(owner),
            OwnerKind::DaemonSet => OwnerReaction::Recreates,
            _ => OwnerReaction::Doubtful(format!("Not modelled: whether {owner} recreates it.")),
        }
    }

    /// The pod that its owner would make in its place.
    pub fn replacement(&self) -> PodInfo {
        let (record, template) = (self.record(), self.template());
        let mut pod = template.named(&record.pod.name);
        match record.owner.as_ref().map(|it| &it.kind) {
            Some(OwnerKind::DaemonSet) => return pinned(&pod, &record.pod.node),
            // These label each pod with its index.
            Some(OwnerKind::StatefulSet | OwnerKind::Job)
                if template.labels != record.present.labels =>
            {
                let own = record.present.labels.iter();
                pod.labels = Arc::new(own.chain(template.labels.iter()).collect());
            }
            _ => {}
        }
        pod
    }

    /// How long its owner waits before it makes that pod.
    pub fn backoff(&self) -> Duration {
        let is_job = self.record().owner.as_ref().is_some_and(|it| it.kind == OwnerKind::Job);
        let doublings = match self.owner().map(|it| &it.job) {
            Some(JobRules { retries_per_index: Some(_), .. }) => self.record().index_failures,
            job => self
                .losses
                .saturating_add(job.map_or(0, |it| it.failures_in_a_row))
                .saturating_sub(1),
        };
        let doubled = JOB_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings));
        if is_job { doubled.min(LONGEST_BACKOFF) } else { Duration::ZERO }
    }

    fn record(&self) -> &PodRecord {
        &self.lookup.snapshot.pods[self.position]
    }

    fn owner(&self) -> Option<&OwnerRecord> {
        let record = self.record();
        self.lookup.snapshot.owner(&record.pod.namespace, record.owner.as_deref()?)
    }

    fn template(&self) -> &PodInfo {
        let is_updated = |it: &&OwnerRecord| {
            ordinal(self.record()).is_none_or(|ordinal| ordinal >= it.stateful.partition)
        };
        self.owner()
            .filter(is_updated)
            .and_then(|it| it.template.as_ref())
            .unwrap_or(&self.record().template)
    }

    fn stays_terminating(&self) -> bool {
        self.node_info.is_some_and(NodeInfo::keeps_terminating_pods)
    }

    /// Whether it was terminating before, and its owner has not waited for it to go.
    fn was_replaced(&self, owner: &Owner) -> bool {
        let (bound, pending) = self.lookup.siblings(self.position);
        let wanted = match owner.kind {
            OwnerKind::ReplicaSet | OwnerKind::ReplicationController => {
                self.owner().and_then(|it| it.replicas).unwrap_or(1)
            }
            OwnerKind::Job if self.owner().is_some_and(|it| !it.job.waits_for_failure) => 1,
            _ => return false,
        };
        self.record().pod.terminating && bound.len() + pending.len() >= wanted as usize
    }

    fn of_replica_set(&self, owner: &Owner) -> OwnerReaction {
        let is_attached =
            |it: &PodRecord| it.present.labels.get(HASH_LABEL) != Some(Detachment::MARKER);
        if !is_attached(self.record()) {
            return OwnerReaction::Doubtful(format!(
                "It is detached, so {owner} may have made its replacement already."
            ));
        }
        let (bound, pending) = self.lookup.siblings(self.position);
        let pods = bound.iter().filter(|&&it| is_attached(&self.lookup.snapshot.pods[it])).count()
            + pending.len();
        match self.owner().and_then(|it| it.replicas) {
            Some(replicas) if pods >= replicas as usize + self.rank as usize => {
                OwnerReaction::Unwanted(format!(
                    "{owner} is being scaled down, and has enough pods without it."
                ))
            }
            _ => OwnerReaction::Recreates,
        }
    }

    fn of_stateful_set(&self, owner: &Owner) -> OwnerReaction {
        if self.stays_terminating() {
            return none(&format!(
                "The node is unreachable, so {owner} does not recreate it {UNTIL_RELEASED}."
            ));
        }
        let Some((read, own)) = self.owner().zip(ordinal(self.record())) else {
            return OwnerReaction::Recreates;
        };
        let first = read.stateful.first_ordinal;
        if own < first || read.replicas.is_some_and(|it| own - first >= it) {
            return OwnerReaction::Unwanted(format!(
                "{owner} is being scaled down, and no longer wants it."
            ));
        }
        let mut unready = None;
        for ordinal in first..if read.stateful.ordered { own } else { first } {
            let name = format!("{}-{ordinal}", owner.name);
            let position = self.lookup.snapshot.position_of(&self.record().pod.namespace, &name);
            let recovers = position.and_then(self.recovers);
            if recovers != Some(true) {
                unready = Some((recovers, name));
                break;
            }
        }
        match unready {
            None => OwnerReaction::Recreates,
            Some((None, name)) => {
                OwnerReaction::Doubtful(format!("{owner} recreates it only once {name} is Ready."))
            }
            Some((_, name)) => OwnerReaction::None(
                format!("{owner} makes its pods in order, and {name} does not come back."),
                Some(Problem::WaitsForEarlierPod),
            ),
        }
    }

    fn of_job(&self, owner: &Owner) -> OwnerReaction {
        let Some(OwnerRecord { job, .. }) = self.owner() else {
            return if self.stays_terminating() {
                OwnerReaction::Doubtful(format!(
                    "{owner} was not read (a snapshot can include jobs). With podReplacementPolicy: Failed, it does not \
                     recreate the pod {UNTIL_RELEASED}."
                ))
            } else {
                OwnerReaction::Recreates
            };
        };
        let fails = |why: &str| {
            OwnerReaction::None(format!("{owner} fails: {why}."), Some(Problem::JobFails))
        };
        let is_out_of_time = job.deadline.is_some_and(|it| {
            Now { moment: Moment::START, wall: self.lookup.wall }.moment_of(it)
                <= self.now + self.backoff()
        });
        match job {
            JobRules { stopped: Some(why), .. } => {
                OwnerReaction::Unwanted(format!("{owner} {why}."))
            }
            JobRules { managed_by: Some(manager), .. } => OwnerReaction::Doubtful(format!(
                "Not modelled: whether {manager}, which runs {owner}, recreates it."
            )),
            JobRules { waits_for_failure: true, .. } if self.stays_terminating() => none(&format!(
                "The node is unreachable, so {owner}, with podReplacementPolicy: Failed, does not recreate it {UNTIL_RELEASED}."
            )),
            _ if is_out_of_time => fails("its activeDeadlineSeconds run out first"),
            _ => match job.on_disruption {
                OnDisruption::Unknown => OwnerReaction::Doubtful(format!(
                    "The podFailurePolicy of {owner} goes by the pod's exit code."
                )),
                OnDisruption::FailJob | OnDisruption::FailIndex => {
                    fails("its podFailurePolicy says so for an evicted pod")
                }
                OnDisruption::Count if self.losses > job.retries_left => {
                    fails("evictions count against its backoffLimit")
                }
                OnDisruption::Count
                    if job
                        .retries_per_index
                        .is_some_and(|it| self.record().index_failures >= it) =>
                {
                    fails("the eviction counts against its backoffLimitPerIndex")
                }
                OnDisruption::Count | OnDisruption::Ignore => OwnerReaction::Recreates,
            },
        }
    }
}

fn none(message: &str) -> OwnerReaction {
    OwnerReaction::None(message.to_owned(), None)
}

/// Its number in its `StatefulSet`.
pub fn ordinal(record: &PodRecord) -> Option<u32> {
    record.owner.as_ref().filter(|it| it.kind == OwnerKind::StatefulSet)?;
    record.pod.name.rsplit_once('-')?.1.parse().ok()
}
