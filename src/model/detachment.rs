//! The marks on a pod that is detached from its `ReplicaSet`. They are a stored format.

use std::sync::Arc;

use super::Timestamp;

/// The label by which a Deployment's `ReplicaSet` selects its pods.
pub const HASH_LABEL: &str = "pod-template-hash";

/// What a pod's marks say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detachment {
    /// The value that [`HASH_LABEL`] had.
    pub hash: Arc<str>,
    /// `None` if that cannot be read.
    pub at: Option<Timestamp>,
}

impl Detachment {
    /// The value of [`HASH_LABEL`] meanwhile.
    pub const MARKER: &str = "taint-evictor-detached";
    pub const HASH_ANNOTATION: &str = "taint-evictor/pod-template-hash";
    pub const TIME_ANNOTATION: &str = "taint-evictor/detached-at";
    /// On a pod that was put back at its time-out, so that it is not detached again.
    pub const TIMED_OUT_ANNOTATION: &str = "taint-evictor/replace-timed-out-at";
}
