//! The patch that detaches a pod, the one that puts it back, and the dry run of its eviction.

use chrono::SecondsFormat;
use kube::api::{EvictParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::removal::EVICT;
use crate::{
    engine::{Answer, Failure, FailureKind, Outcome, Precondition, Refusal},
    k8s::{
        Api, Permission,
        decode::ApiPod,
        reads::{incomplete, pods_beside},
        replies,
    },
    model::{Detachment, HASH_LABEL, Pod, Timestamp},
};

pub const PATCH: Permission = Permission::new("patch", "pods");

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

pub async fn dry_run_eviction(api: &Api, pod: &Pod) -> Answer {
    let post_options = PostParams { dry_run: true, ..PostParams::default() };
    let request =
        pods_beside(pod).evict(&pod.name, &EvictParams { post_options, delete_options: None });
    match api.write(EVICT, request).await.map_err(replies::eviction_failed) {
        Err(Outcome::Gone) => Answer::Gone,
        Err(Outcome::Failed(failure)) => Answer::Failed(failure),
        result => Answer::DryRunAnswered {
            refused: matches!(result, Err(Outcome::Refused(Refusal::Budget(_)))),
        },
    }
}

pub async fn patch(api: &Api, pod: &Pod, body: Value) -> Answer {
    let request =
        pods_beside(pod).patch(&pod.name, &PatchParams::default(), &Patch::Strategic(body));
    let patched = api.write_and_decode::<ApiPod>(PATCH, request).await;
    let patched = patched.and_then(|it| it.into_model(api.detail).ok_or_else(|| incomplete(PATCH)));
    match patched.map_err(replies::call_failed) {
        Ok(pod) => Answer::Patched(Box::new(pod)),
        Err(Outcome::Gone) => Answer::Gone,
        Err(Outcome::Failed(failure)) => Answer::Failed(failure),
        Err(Outcome::NamespaceTerminating) => {
            Answer::Failed(Failure::new(FailureKind::Denied, "the pod's namespace has gone"))
        }
        Err(_) => Answer::Stale,
    }
}
