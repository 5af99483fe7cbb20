//! When two copies of a pod must not or cannot run, so that it is not replaced first.

use std::fmt;

use crate::model::{
    Detachment, HASH_LABEL, Labels, Node, OptOut, Pod, Workload, tolerations::tolerated,
};

/// Why a pod is evicted without waiting for a replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoDeployment,
    Rollout,
    ScaledToZero,
    Recreate,
    NoSurge,
    Claim(String),
    Disk(String),
    /// This Service or budget would gain or lose the pod.
    SelectsHash(String),
    NotReady,
    OptOut(OptOut),
    SameNode,
    /// A call that it takes is forbidden, in these words.
    Denied(String),
    /// Its replacement was given up.
    TimedOut,
    /// It never had its turn to be detached.
    NoSurgeSlot,
}

impl Obstacle {
    /// Whether it can end with no change to the pod.
    pub fn may_end_unseen(&self) -> bool {
        !matches!(self, Self::NoDeployment | Self::NotReady | Self::OptOut(_) | Self::TimedOut)
    }

    /// One that the pod alone shows.
    pub fn in_pod(pod: &Pod) -> Option<Self> {
        match pod.replica_set {
            None => Some(Self::NoDeployment),
            Some(_) => (!pod.ready).then_some(Self::NotReady),
        }
    }

    /// One for every pod of `workload`.
    pub fn in_workload(workload: &Workload) -> Option<Self> {
        let Workload { replica_set, deployment, exclusive_claim, .. } = workload;
        Some(match deployment {
            None => Self::NoDeployment,
            Some(it) if it.revision != replica_set.revision || it.has_old_pods => Self::Rollout,
            Some(it) if it.replicas == 0 => Self::ScaledToZero,
            Some(it) if it.max_surge.is_none() => Self::Recreate,
            Some(it) if it.max_surge == Some(0) => Self::NoSurge,
            _ if let Some(claim) = exclusive_claim => Self::Claim(claim.clone()),
            _ => Self::Disk(replica_set.disk.clone()?),
        })
    }

    /// One for the pod of `workload` that has these labels and is on `node`.
    pub fn in_place(workload: &Workload, labels: &Labels, node: &Node) -> Option<Self> {
        if labels.get(HASH_LABEL).is_none() {
            return Some(Self::NoDeployment);
        }
        let marked: Labels = labels.iter().chain([(HASH_LABEL, Detachment::MARKER)]).collect();
        let mut selectors = workload.hash_selectors.iter();
        if let Some((name, _)) = selectors.find(|(_, it)| it.matches(labels) != it.matches(&marked))
        {
            return Some(Self::SelectsHash(name.clone()));
        }
        let template = &workload.replica_set;
        let is_welcome = node.repelling_taints().all(|it| tolerated(&template.tolerations, it));
        (is_welcome || *template.node_name == *node.name).then_some(Self::SameNode)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDeployment => f.write_str("it belongs to no Deployment"),
            Self::Rollout => f.write_str("its Deployment is being rolled out"),
            Self::ScaledToZero => f.write_str("its Deployment is scaled to 0"),
            Self::Recreate => f.write_str("its Deployment's strategy is Recreate"),
            Self::NoSurge => f.write_str("its Deployment has maxSurge: 0"),
            Self::Claim(name) => {
                write!(f, "its claim {name} is not ReadWriteMany or ReadOnlyMany")
            }
            Self::Disk(name) => write!(f, "its volume {name} is a disk for one node"),
            Self::SelectsHash(name) => write!(f, "{name} selects on {HASH_LABEL}"),
            Self::NotReady => f.write_str("it is not Ready"),
            Self::OptOut(it) => write!(f, "it has the annotation {}", it.key()),
            Self::SameNode => f.write_str(
                "its replacement could land on the same node, which has no NoSchedule taint to keep it off",
            ),
            Self::Denied(cause) => f.write_str(cause),
            Self::TimedOut => f.write_str("an earlier replacement was not available in time"),
            Self::NoSurgeSlot => f.write_str("its turn to be detached did not come within replaceTimeout"),
        }
    }
}
