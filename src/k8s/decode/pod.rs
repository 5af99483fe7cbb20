//! A Pod, as the API server sends it.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use serde::Deserialize;

use super::{ApiMetadata, ApiVolume, Lenient};
use crate::{
    engine::PodList,
    model::{
        Effect, Exemption, Labels, Operator, OptOut, PdbInputs, Pod, Replica, ResourceVersion,
        Timestamp, Toleration, text::one_line,
    },
};

/// The built-in controller's reason on the `DisruptionTarget` condition. This one uses it too.
pub const DELETION_REASON: &str = "DeletionByTaintManager";
/// The Eviction API's.
const EVICTION_REASON: &str = "EvictionByEvictionAPI";
/// Begins the message of this controller's conditions, which tells them from the built-in's.
pub const SIGNATURE: &str = "taint-evictor: ";

/// How much of a pod to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Slim,
    WithPdbInputs,
}

/// The fields of a pod that are in use.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiPod {
    pub(super) metadata: Option<ApiMetadata>,
    pub(super) spec: Option<ApiPodSpec>,
    pub(super) status: Option<ApiPodStatus>,
}

/// A list of pods.
#[derive(Deserialize)]
pub struct ApiPodList {
    pub(super) metadata: ApiMetadata,
    pub(super) items: Option<Vec<ApiPod>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ApiPodSpec {
    pub(super) node_name: Option<String>,
    pub(super) tolerations: Lenient<Vec<ApiToleration>>,
    pub(super) termination_grace_period_seconds: Lenient<i64>,
    pub(super) volumes: Option<Vec<ApiVolume>>,
}

/// An entry of `spec.tolerations`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiToleration {
    pub(super) key: Option<String>,
    pub(super) operator: Option<String>,
    pub(super) value: Option<String>,
    pub(super) effect: Option<String>,
    pub(super) toleration_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ApiPodStatus {
    pub(super) phase: Option<String>,
    pub(super) conditions: Option<Vec<ApiCondition>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ApiCondition {
    pub(super) r#type: Option<String>,
    pub(super) status: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
    pub(super) last_transition_time: Lenient<Timestamp>,
}

impl ApiPod {
    pub fn version(&self) -> Option<ResourceVersion> {
        self.metadata.as_ref()?.version()
    }

    pub fn uid(&self) -> Option<&str> {
        self.metadata.as_ref()?.uid.as_deref()
    }

    /// Whether this controller has marked it for deletion.
    pub fn has_our_mark(&self) -> bool {
        self.status.as_ref().and_then(ApiPodStatus::deletion_condition).is_some_and(is_ours)
    }

    /// The pod, unless it is on no node or lacks what a call would name it by.
    pub fn into_model(self, detail: Detail) -> Option<Pod> {
        self.spec.as_ref()?.node_name.as_ref().filter(|name| !name.is_empty())?;
        self.bound_or_not(detail)
    }

    /// The pod as its `ReplicaSet` sees it, unless that no longer counts it.
    pub fn into_replica(self) -> Option<Replica> {
        let status = self.status.clone().unwrap_or_default();
        let scheduling =
            status.condition("PodScheduled").filter(|it| it.status.as_deref() == Some("False"));
        Some(Replica {
            created: self.metadata.as_ref()?.creation_timestamp.timestamp(),
            ready_since: status
                .true_condition("Ready")
                .and_then(|it| it.last_transition_time.timestamp()),
            unschedulable: scheduling.and_then(|it| it.message.as_deref()).map(one_line),
            pod: self
                .bound_or_not(Detail::Slim)
                .filter(|it| !it.terminating && !status.is_finished())?,
        })
    }

    fn bound_or_not(self, detail: Detail) -> Option<Pod> {
        let (mut metadata, spec, status) =
            (self.metadata?, self.spec?, self.status.unwrap_or_default());
        let node = spec.node_name.unwrap_or_default();
        let mut pod = Pod {
            uid: metadata.uid.take()?.into(),
            version: metadata.version()?,
            ..Pod::new(metadata.namespace.take()?.into(), metadata.name.take()?, node.into())
        };
        match spec.tolerations {
            Lenient::Missing => {}
            Lenient::Good(list) => pod.tolerations = list.into_iter().map(Into::into).collect(),
            Lenient::Odd(_) => pod.exemption = Some(Exemption::Unreadable),
        }
        metadata.describe(&mut pod, &status);
        pod.pdb_digest = status.pdb_digest(metadata.labels.as_ref());
        pod.set_grace(spec.termination_grace_period_seconds.good().copied());
        pod.has_volume_claim = spec.volumes.iter().flatten().any(ApiVolume::mounts_claim);
        metadata.describe_ownership(&mut pod, metadata.hash());
        let labels = Arc::new(Labels::from(metadata.labels.unwrap_or_default()));
        pod.pdb_inputs =
            (detail == Detail::WithPdbInputs).then(|| status.pdb_inputs(labels.clone()).into());
        pod.labels = Some(labels).filter(|it| !it.is_empty());
        Some(pod)
    }
}

impl ApiMetadata {
    /// Fills in what the timestamps, the annotations and the conditions say about `pod`.
    pub fn describe(&self, pod: &mut Pod, status: &ApiPodStatus) {
        let writes = self.owners(|spec| spec.tolerations.is_some()).map(|it| &it.time);
        let bound = status.condition("PodScheduled").map(|it| &it.last_transition_time);
        let timestamps = writes.chain(bound).chain([&self.creation_timestamp]);
        pod.tolerating_since = timestamps.filter_map(Lenient::timestamp).max();
        pod.terminating = self.deletion_timestamp.is_some();
        pod.finished = status.is_finished();
        pod.evicted = status.disruption_for(EVICTION_REASON).is_some();
        pod.ready = status.true_condition("Ready").is_some();
        if self.annotations.as_ref().is_some_and(|it| it.mirror.is_some()) {
            pod.exemption = Some(Exemption::Mirror);
        }
        pod.opt_out = self.annotations.as_ref().and_then(|it| {
            let is = |value: &Lenient<String>, word| value.good().is_some_and(|it| it == word);
            let karpenter = is(&it.do_not_disrupt, "true").then_some(OptOut::DoNotDisrupt);
            karpenter.or(is(&it.safe_to_evict, "false").then_some(OptOut::NotSafeToEvict))
        });
        let condition = status.deletion_condition().filter(|condition| !is_ours(condition));
        pod.built_in_removal =
            condition.map(|it| it.last_transition_time.timestamp().unwrap_or(Timestamp::MAX_UTC));
    }
}

impl ApiPodStatus {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// Those of a pod with this status and these labels.
    pub fn pdb_inputs(&self, labels: Arc<Labels>) -> PdbInputs {
        let running = !self.is_finished() && self.phase.as_deref() != Some("Pending");
        PdbInputs { labels, running, ready: self.true_condition("Ready").is_some() }
    }

    /// The time of the last change of readiness gives away a pod that has flapped in between.
    fn pdb_digest(&self, labels: Option<&BTreeMap<String, String>>) -> u64 {
        // With a key that no tenant knows, none can choose labels that collide.
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let ready =
            self.condition("Ready").map(|it| (&it.status, it.last_transition_time.timestamp()));
        HASHER.hash_one((labels.filter(|it| !it.is_empty()), &self.phase, ready))
    }

    fn deletion_condition(&self) -> Option<&ApiCondition> {
        self.disruption_for(DELETION_REASON)
    }

    fn disruption_for(&self, reason: &str) -> Option<&ApiCondition> {
        self.true_condition("DisruptionTarget").filter(|it| it.reason.as_deref() == Some(reason))
    }

    fn true_condition(&self, kind: &str) -> Option<&ApiCondition> {
        self.condition(kind).filter(|it| it.status.as_deref() == Some("True"))
    }

    fn condition(&self, kind: &str) -> Option<&ApiCondition> {
        self.conditions.as_ref()?.iter().find(|it| it.r#type.as_deref() == Some(kind))
    }
}

fn is_ours(condition: &ApiCondition) -> bool {
    condition.message.as_ref().is_some_and(|it| it.starts_with(SIGNATURE))
}

impl ApiPodList {
    pub fn version(&self) -> Option<ResourceVersion> {
        self.metadata.version()
    }

    pub fn into_replicas(self) -> impl Iterator<Item = Replica> {
        self.items.into_iter().flatten().filter_map(ApiPod::into_replica)
    }

    /// The list, unless it has no version to merge it by.
    pub fn into_model(self, detail: Detail) -> Option<PodList> {
        Some(PodList {
            version: self.metadata.version()?,
            pods: self
                .items
                .into_iter()
                .flatten()
                .filter_map(|pod| pod.into_model(detail))
                .collect(),
        })
    }
}

impl From<ApiToleration> for Toleration {
    fn from(wire: ApiToleration) -> Self {
        Self {
            key: wire.key.unwrap_or_default(),
            operator: match wire.operator.as_deref() {
                None | Some("" | "Equal") => Operator::Equal,
                Some("Exists") => Operator::Exists,
                Some("Gt") => Operator::Gt,
                Some("Lt") => Operator::Lt,
                Some(_) => Operator::Unknown,
            },
            value: wire.value.unwrap_or_default(),
            effect: wire.effect.as_deref().filter(|it| !it.is_empty()).map(Effect::named),
            seconds: wire.toleration_seconds,
        }
    }
}
