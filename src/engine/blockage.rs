//! Why a drain leaves a pod serving.

use std::fmt;

use super::{Obstacle, Shortfall};

/// Only a rule's `deadline` or a `NoExecute` taint removes a pod that is blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blockage {
    NoController,
    /// Its workload's pods land on the node again, whatever its taints.
    ComesBack,
    /// It is to be replaced first, and this is in the way.
    NotReplaced(Obstacle),
    /// It was put back at its time-out, when its Deployment lacked this.
    NoReplacement(Shortfall),
    /// It was replaced, and put back at its time-out since its eviction was refused all the same.
    Refused,
}

impl Blockage {
    /// What the operator can do about it.
    pub fn cure(&self) -> &'static str {
        match self {
            Self::NoController => "Delete it yourself, or give it a controller.",
            Self::ComesBack | Self::NotReplaced(Obstacle::SameNode) => {
                "Take nodeName, or the toleration of this taint, out of its template."
            }
            Self::NotReplaced(Obstacle::NoSurgeSlot) => {
                "Wait for its Deployment's other detached pods, or put them back with `taint-evictor reattach`."
            }
            Self::NotReplaced(Obstacle::Forbidden(_) | Obstacle::CallsFail(_)) => {
                "Allow that call, in RBAC or in the admission rule."
            }
            Self::NoReplacement(Shortfall::NotCreated(_)) => {
                "Raise the quota, or mend whatever else keeps its ReplicaSet from making a pod."
            }
            Self::NoReplacement(Shortfall::NotScheduled(..)) => {
                "Add a node that can take it, or make room on one."
            }
            Self::Refused => {
                "Loosen its PodDisruptionBudget, or mend the other pods that it selects."
            }
            Self::NoReplacement(_) | Self::NotReplaced(_) => {
                "Find why a new pod does not become Ready, or give it a longer time-out."
            }
        }
    }
}

impl fmt::Display for Blockage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoController => {
                f.write_str("it has no controller, so nothing would make it again")
            }
            Self::ComesBack => f.write_str("its workload's new pods keep landing on this node"),
            Self::NotReplaced(obstacle) => write!(f, "it cannot be replaced first: {obstacle}"),
            Self::NoReplacement(lack) => write!(f, "no replacement was available in time: {lack}"),
            Self::Refused => {
                f.write_str("its eviction was refused even with its replacement Ready")
            }
        }
    }
}
