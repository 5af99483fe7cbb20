//! The marks on a pod that is detached from its `ReplicaSet`. They are a stored format.

use std::sync::Arc;

use super::{Labels, Timestamp, Uid};

/// The label by which a Deployment's `ReplicaSet` selects its pods.
pub const HASH_LABEL: &str = "pod-template-hash";

/// What a pod's marks say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detachment {
    /// The value that [`HASH_LABEL`] had.
    pub hash: Arc<str>,
    /// `None` if that cannot be read.
    pub at: Option<Timestamp>,
    /// How many available pods the Deployment had, this one included. Version 1 has none.
    pub available_before: Option<usize>,
    /// The pod's controller meanwhile. In version 1 it has none.
    pub deployment: Option<DeploymentRef>,
    /// Until then the `drain` command that detached it looks after it.
    pub until: Option<Timestamp>,
    /// Someone has restored the label and nothing else, which leaves the pod with its Deployment.
    pub is_half_undone: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeploymentRef {
    pub name: Arc<str>,
    pub uid: Uid,
}

impl Detachment {
    /// The value of [`HASH_LABEL`] meanwhile.
    pub const MARKER: &str = "taint-evictor-detached";
    pub const HASH_ANNOTATION: &str = "taint-evictor/pod-template-hash";
    pub const TIME_ANNOTATION: &str = "taint-evictor/detached-at";
    pub const UNTIL_ANNOTATION: &str = "taint-evictor/detached-until";
    pub const AVAILABLE_ANNOTATION: &str = "taint-evictor/available-before";
    /// On a pod that was put back at its time-out, so that it is not detached again.
    pub const TIMED_OUT_ANNOTATION: &str = "taint-evictor/replace-timed-out-at";

    /// What a pod's labels become when it is detached.
    pub fn relabel(labels: &Labels) -> Labels {
        labels.iter().chain([(HASH_LABEL, Self::MARKER)]).collect()
    }
}
