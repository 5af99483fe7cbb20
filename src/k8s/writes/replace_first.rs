//! Detaches a pod, puts it back, asks for its eviction as a dry run, and removes it if its `ReplicaSet` has gone.

use std::sync::Once;

use chrono::SecondsFormat;
use kube::api::{EvictParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use tracing::warn;

use super::removal::{EVICT, delete, evict};
use crate::{
    engine::{Answer, Failure, FailureKind, Outcome, Precondition, Refusal, ReplacementStep},
    k8s::{
        Api, ApiError, Permission,
        decode::ApiPod,
        reads::{incomplete, pods_beside},
        replies,
    },
    model::{Detachment, HASH_LABEL, Pod, Timestamp},
};

pub const PATCH: Permission = Permission::new("patch", "pods");

/// How each message of this project's admission policy begins.
const OUR_POLICY: &str = "taint-evictor may";

/// Writes version 2 of the marks, or version 1 where the admission policy allows only that.
pub async fn detach(
    api: &Api,
    pod: &Pod,
    marks: &Detachment,
    precondition: Precondition,
) -> Result<Answer, ApiError> {
    static WARNED: Once = Once::new();
    let is_outdated_policy = |error: &ApiError| {
        let denial = error.rejection().filter(|it| it.is_admission_denial());
        denial.is_some_and(|it| it.status.message.contains(OUR_POLICY))
    };
    match patch(api, pod, detaching_patch(pod, marks, precondition)).await {
        // A controller would undo a detach of the `drain` command that does not say whose it is.
        Err(error) if is_outdated_policy(&error) && marks.until.is_none() => {
            let (cause, fix) = (error.to_string(), "apply this release's admission policy");
            WARNED.call_once(|| warn!(cause, fix, "writing version 1 of the marks"));
            let first = Detachment { available_before: None, deployment: None, ..marks.clone() };
            patch(api, pod, detaching_patch(pod, &first, precondition)).await
        }
        result => result,
    }
}

pub async fn reattach(api: &Api, pod: &Pod, timed_out: Option<Timestamp>) -> Answer {
    let result = patch(api, pod, reattaching_patch(pod, timed_out)).await;
    match result.unwrap_or_else(replies::replacement_failed) {
        // Only the UID is named, so a new pod of the same name has taken its place.
        Answer::Stale => Answer::Gone,
        answer => answer,
    }
}

/// The `ReplicaSet` stays an owner, and the Deployment becomes the controller. With none, any
/// `DaemonSet` that selects the pod would adopt it, and its budget would stop expecting it.
fn detaching_patch(pod: &Pod, marks: &Detachment, precondition: Precondition) -> Value {
    let replica_set = pod.replica_set.iter().map(|it| json!({"uid": it.uid, "controller": false}));
    let deployment = marks.deployment.iter().map(|it| {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": it.name, "uid": it.uid, "controller": true})
    });
    let mut metadata = json!({
        "uid": pod.uid,
        "labels": {HASH_LABEL: Detachment::MARKER},
        "annotations": {
            Detachment::HASH_ANNOTATION: marks.hash,
            Detachment::TIME_ANNOTATION: marks.at.map(stamp),
            Detachment::UNTIL_ANNOTATION: marks.until.map(stamp),
            Detachment::AVAILABLE_ANNOTATION: marks.available_before.map(|it| it.to_string()),
        },
        "ownerReferences": replica_set.chain(deployment).collect::<Value>(),
    });
    if precondition == Precondition::UidAndVersion {
        metadata["resourceVersion"] = pod.version.to_string().into();
    }
    json!({"metadata": metadata})
}

/// In version 1, the `ReplicaSet` makes itself the controller again.
fn reattaching_patch(pod: &Pod, timed_out: Option<Timestamp>) -> Value {
    let labels: Value = pod.detachment.iter().map(|it| (HASH_LABEL, &*it.hash)).collect();
    let mut metadata = json!({
        "uid": pod.uid,
        "labels": labels,
        "annotations": {
            Detachment::HASH_ANNOTATION: null,
            Detachment::TIME_ANNOTATION: null,
            Detachment::UNTIL_ANNOTATION: null,
            Detachment::AVAILABLE_ANNOTATION: null,
        },
    });
    if let Some(at) = timed_out {
        metadata["annotations"][Detachment::TIMED_OUT_ANNOTATION] = stamp(at).into();
    }
    let deployment = pod.detachment.as_ref().and_then(|it| it.deployment.as_ref());
    if let Some((replica_set, deployment)) = pod.replica_set.as_ref().zip(deployment) {
        metadata["ownerReferences"] = json!([
            {"uid": replica_set.uid, "controller": true},
            {"uid": deployment.uid, "$patch": "delete"},
        ]);
    }
    json!({"metadata": metadata})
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

pub async fn remove_orphan(api: &Api, pod: &Pod, step: &ReplacementStep) -> Answer {
    let outcome = if *step == ReplacementStep::DeleteOrphan {
        delete(api, pod, Some(pod.version)).await.unwrap_or_else(replies::call_failed)
    } else {
        evict(api, pod).await.unwrap_or_else(replies::eviction_failed)
    };
    match outcome {
        Outcome::Evicted | Outcome::Deleted | Outcome::Gone => Answer::Gone,
        Outcome::Refused(by) => {
            let cause = format!("its eviction is refused by {by}");
            Answer::Failed(Failure::new(FailureKind::Other, &cause))
        }
        Outcome::Failed(failure) => Answer::Failed(failure),
        _ => Answer::Stale,
    }
}

async fn patch(api: &Api, pod: &Pod, body: Value) -> Result<Answer, ApiError> {
    let request =
        pods_beside(pod).patch(&pod.name, &PatchParams::default(), &Patch::Strategic(body));
    let patched = api.write_and_decode::<ApiPod>(PATCH, request).await?;
    let patched = patched.into_model(api.detail).ok_or_else(|| incomplete(PATCH))?;
    Ok(Answer::Patched(Box::new(patched)))
}
