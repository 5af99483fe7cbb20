//! Evicts a pod, deletes one, and sets and clears its `DisruptionTarget` condition.
//!
//! An eviction carries the resourceVersion as well as the UID, since with the UID alone a race can still evict
//! a new pod of the same name. The price is a 409 that has already used one of the PDB's disruptions.

use chrono::{SecondsFormat, Utc};
use kube::api::{DeleteParams, EvictParams, GetParams, Patch, PatchParams, Preconditions};
use serde_json::json;

use crate::{
    engine::{Outcome, PodCall, Precondition, Step},
    k8s::{
        Api, ApiError, Permission,
        decode::{ApiPod, DELETION_REASON, SIGNATURE},
        reads::{incomplete, pods_beside},
        replies,
    },
    model::{Pod, ResourceVersion},
};

const GET_POD: Permission = Permission::new("get", "pods");
pub(super) const EVICT: Permission = Permission::new("create", "pods/eviction");
const PATCH_STATUS: Permission = Permission::new("patch", "pods/status");
const DELETE: Permission = Permission::new("delete", "pods");

pub(in crate::k8s) async fn take_step(api: &Api, call: &PodCall) -> Outcome {
    let pod = &call.pod;
    let version = (call.precondition == Precondition::UidAndVersion).then_some(pod.version);
    let result = match call.step {
        Step::Evict => {
            return evict(api, pod).await.unwrap_or_else(replies::eviction_failed);
        }
        Step::Read => read(api, pod).await,
        Step::SetDisruptionTarget => set_disruption_target(api, call, version).await,
        Step::Delete => delete(api, pod, version).await,
        Step::ClearDisruptionTarget => clear_disruption_target(api, pod).await,
    };
    result.unwrap_or_else(replies::call_failed)
}

pub(super) async fn evict(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    let params = EvictParams {
        delete_options: Some(guarded(pod, Some(pod.version))),
        ..EvictParams::default()
    };
    api.write(EVICT, pods_beside(pod).evict(&pod.name, &params)).await?;
    Ok(Outcome::Evicted)
}

async fn read(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    match get(api, pod).await? {
        Some(read) => {
            read.into_model(api.detail).map(Outcome::Read).ok_or_else(|| incomplete(GET_POD))
        }
        None => Ok(Outcome::Gone),
    }
}

async fn set_disruption_target(
    api: &Api,
    call: &PodCall,
    version: Option<ResourceVersion>,
) -> Result<Outcome, ApiError> {
    let message = format!("deleting because of the taint {}", call.taint);
    let condition = ["True", DELETION_REASON, &message];
    let patched = set_condition(api, &call.pod, version, condition).await?;
    patched
        .into_model(api.detail)
        .map(Outcome::DisruptionTargetSet)
        .ok_or_else(|| incomplete(PATCH_STATUS))
}

pub(super) async fn delete(
    api: &Api,
    pod: &Pod,
    version: Option<ResourceVersion>,
) -> Result<Outcome, ApiError> {
    let request = pods_beside(pod).delete(&pod.name, &guarded(pod, version));
    api.write(DELETE, request).await?;
    Ok(Outcome::Deleted)
}

/// Reads the pod first: the condition may never have landed, or may have become someone else's.
async fn clear_disruption_target(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    let Some(read) = get(api, pod).await? else {
        return Ok(Outcome::Gone);
    };
    let ours = read.has_our_mark();
    if let Some(staying) = read.into_model(api.detail).filter(|it| ours && !it.terminating) {
        let condition = ["False", "DeletionCancelled", "no longer deleting"];
        set_condition(api, pod, Some(staying.version), condition).await?;
    }
    Ok(Outcome::DisruptionTargetCleared)
}

/// The pod as it is now; `None` if a new pod of the same name has taken its place.
async fn get(api: &Api, pod: &Pod) -> Result<Option<ApiPod>, ApiError> {
    let request = pods_beside(pod).get(&pod.name, &GetParams::default());
    let read: ApiPod = api.get(GET_POD, request).await?;
    let uid = read.uid().ok_or_else(|| incomplete(GET_POD))?;
    Ok((uid == &*pod.uid).then_some(read))
}

async fn set_condition(
    api: &Api,
    pod: &Pod,
    version: Option<ResourceVersion>,
    [status, reason, message]: [&str; 3],
) -> Result<ApiPod, ApiError> {
    let patch = Patch::Strategic(json!({
        "metadata": preconditions(pod, version),
        "status": {"conditions": [{
            "type": "DisruptionTarget",
            "status": status,
            "reason": reason,
            "message": format!("{SIGNATURE}{message}"),
            "lastTransitionTime": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true),
        }]},
    }));
    let params = PatchParams::default();
    let request = pods_beside(pod).patch_subresource("status", &pod.name, &params, &patch);
    api.write_and_decode(PATCH_STATUS, request).await
}

/// A UID alone keeps a delete off a new pod of the same name. An eviction needs the version too.
/// No grace period is given, so the pod's own applies.
fn guarded(pod: &Pod, version: Option<ResourceVersion>) -> DeleteParams {
    DeleteParams::default().preconditions(preconditions(pod, version))
}

fn preconditions(pod: &Pod, version: Option<ResourceVersion>) -> Preconditions {
    Preconditions {
        uid: Some(pod.uid.to_string()),
        resource_version: version.map(|it| it.to_string()),
    }
}
