//! The two patches: the one that detaches a pod, and the one that puts it back.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use crate::domain::{
    engine::Precondition,
    model::{Detachment, HASH_LABEL, Pod, Timestamp},
};

/// The owner reference stays, so that the pod is still deleted with its `ReplicaSet`.
pub fn detach(pod: &Pod, hash: &str, at: Timestamp, precondition: Precondition) -> Value {
    let owners = pod.replica_set.iter().map(|it| json!({"uid": it.uid, "controller": false}));
    let mut metadata = json!({
        "uid": pod.uid,
        "labels": {HASH_LABEL: Detachment::MARKER},
        "annotations": {Detachment::HASH_ANNOTATION: hash, Detachment::TIME_ANNOTATION: stamp(at)},
        "ownerReferences": owners.collect::<Value>(),
    });
    if precondition == Precondition::UidAndVersion {
        metadata["resourceVersion"] = pod.version.to_string().into();
    }
    json!({"metadata": metadata})
}

/// The `ReplicaSet` makes itself the controller again.
pub fn reattach(pod: &Pod, timed_out: Option<Timestamp>) -> Value {
    let mut annotations =
        json!({Detachment::HASH_ANNOTATION: null, Detachment::TIME_ANNOTATION: null});
    if let Some(at) = timed_out {
        annotations[Detachment::TIMED_OUT_ANNOTATION] = stamp(at).into();
    }
    let labels: Value = pod.detachment.iter().map(|it| (HASH_LABEL, &*it.hash)).collect();
    json!({"metadata": {"uid": pod.uid, "labels": labels, "annotations": annotations}})
}

fn stamp(at: Timestamp) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}
