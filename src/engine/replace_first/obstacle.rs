//! When two copies of a pod must not or cannot run, so that it is not replaced first.

use std::fmt;

use crate::model::{Detachment, HASH_LABEL, Labels, Node, OptOut, Pod, Workload, deployment_name};

/// Why a pod is evicted without waiting for a replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoDeployment,
    ScaledToZero,
    Recreate,
    NoSurge,
    Claim(String),
    Disk(String),
    /// This Service or budget would gain or lose the pod.
    SelectsHash(String),
    /// It can never be evicted, so its replacement would give a shared budget a pod to spare for another.
    TwoBudgets,
    NotReady,
    OptOut(OptOut),
    SameNode,
    /// It would keep its replacement out of its own zone, or whatever this label names.
    InItsReplacementsWay(String),
    /// RBAC does not allow a call that it takes, in these words. Under a drain, an admission rule counts too.
    Forbidden(String),
    /// A call kept failing until the time-out, with this cause.
    CallsFail(String),
    /// Its replacement was given up.
    TimedOut,
    DetachedTooOften,
    /// It never had its turn to be detached.
    NoSurgeSlot,
}

impl Obstacle {
    /// Whether it can end with no change to the pod.
    pub fn may_end_unseen(&self) -> bool {
        !matches!(
            self,
            Self::NoDeployment
                | Self::NotReady
                | Self::OptOut(_)
                | Self::TimedOut
                | Self::DetachedTooOften
                | Self::CallsFail(_)
        )
    }

    /// Whether two copies of the pod could run, and it is only this attempt that has failed, or would.
    pub fn blocks_a_drain(&self) -> bool {
        matches!(
            self,
            Self::SameNode
                | Self::Forbidden(_)
                | Self::CallsFail(_)
                | Self::TimedOut
                | Self::DetachedTooOften
                | Self::NoSurgeSlot
        )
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
        match &workload.deployment {
            None => Some(Self::NoDeployment),
            Some(it) if it.replicas == 0 => Some(Self::ScaledToZero),
            Some(it) if it.max_surge.is_none() => Some(Self::Recreate),
            Some(it) => (it.max_surge == Some(0)).then_some(Self::NoSurge),
        }
    }

    /// One for this pod of `workload`, which has these labels and is on `node`.
    pub fn in_place(workload: &Workload, pod: &Pod, labels: &Labels, node: &Node) -> Option<Self> {
        let owner = pod.replica_set.as_ref()?;
        // The hash is put back from the ReplicaSet's name, so the two must agree.
        let is_named = labels.get(HASH_LABEL).and_then(|it| deployment_name(&owner.name, it));
        let Some((set, _)) = workload.replica_sets.get(&owner.uid)?.as_ref().zip(is_named) else {
            return Some(Self::NoDeployment);
        };
        let (template, detached) = (&set.template, Detachment::relabel(labels));
        let mut selectors = workload.selectors.on_hash.iter();
        if let Some(claim) = &set.exclusive_claim {
            Some(Self::Claim(claim.clone()))
        } else if let Some(disk) = &template.disk {
            Some(Self::Disk(disk.clone()))
        } else if let Some((name, _)) =
            selectors.find(|(_, it)| it.matches(labels) != it.matches(&detached))
        {
            Some(Self::SelectsHash(name.clone()))
        } else if workload.selectors.budgets.iter().filter(|it| it.matches(labels)).count() > 1 {
            Some(Self::TwoBudgets)
        } else {
            (template.tolerates(node) || *template.node_name == *node.name)
                .then_some(Self::SameNode)
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDeployment => f.write_str("it belongs to no Deployment"),
            Self::ScaledToZero => f.write_str("its Deployment is scaled to 0"),
            Self::Recreate => f.write_str("its Deployment's strategy is Recreate"),
            Self::NoSurge => f.write_str("its Deployment has maxSurge: 0"),
            Self::Claim(name) => {
                write!(f, "its claim {name} is not ReadWriteMany or ReadOnlyMany")
            }
            Self::Disk(name) => write!(f, "its volume {name} is a disk for one node"),
            Self::SelectsHash(name) => write!(f, "{name} selects on {HASH_LABEL}"),
            Self::TwoBudgets => f.write_str("two PDBs select it, so every eviction is refused"),
            Self::NotReady => f.write_str("it is not Ready"),
            Self::OptOut(it) => write!(f, "it has the annotation {}", it.key()),
            Self::SameNode => f.write_str(
                "its replacement could land on the same node, which has no NoSchedule taint to keep it off",
            ),
            Self::InItsReplacementsWay(key) => {
                write!(f, "it would keep its replacement out of its own {key}, and other pods serve meanwhile")
            }
            Self::Forbidden(cause) => f.write_str(cause),
            Self::CallsFail(cause) => write!(f, "replaceTimeout has passed, and {cause}"),
            Self::DetachedTooOften => f.write_str("it has been detached and put back three times"),
            Self::TimedOut => f.write_str("an earlier replacement was not available in time"),
            Self::NoSurgeSlot => f.write_str("its turn to be detached did not come within replaceTimeout"),
        }
    }
}
