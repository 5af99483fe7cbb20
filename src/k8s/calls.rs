//! Makes the calls that the engine asks for.

use chrono::{SecondsFormat, Utc};
use kube::{
    api::{
        DeleteParams, EvictParams, GetParams, ListParams, Patch, PatchParams, Preconditions,
        VersionMatch,
    },
    core::Request,
};
use serde_json::json;

use super::{
    Api,
    client::{
        api::or_protobuf,
        error::{Action, ApiError, Problem},
    },
    decode::{ApiNode, ApiPod, ApiPodList, DELETION_REASON, SIGNATURE, protobuf},
    replies,
};
use crate::domain::{
    engine::{Call, Failure, Outcome, PodCall, PodList, Reply, Step},
    model::{Node, Pod, ResourceVersion},
};

const GET_NODE: Action = Action::new("get", "nodes");
const LIST_PODS: Action = Action::new("list", "pods");
const GET_POD: Action = Action::new("get", "pods");
const EVICT: Action = Action::new("create", "pods/eviction");
const PATCH_STATUS: Action = Action::new("patch", "pods/status");
const DELETE: Action = Action::new("delete", "pods");

/// Makes `call`, once.
pub async fn perform(api: Api, call: Call) -> Reply {
    match call {
        Call::ListPods(call) => {
            let result = list_pods(&api, &call.node, call.not_older_than).await;
            Reply::ListPods(call, result.map_err(Failure::from))
        }
        Call::ReadNode(call) => {
            let result = read_node(&api, &call.node).await;
            Reply::ReadNode(call, result.map_err(Failure::from))
        }
        Call::Pod(call) => {
            let outcome = take_step(&api, &call).await;
            Reply::Pod(call, outcome)
        }
    }
}

/// Lists one node's pods from the API server's watch cache.
///
/// A `limit` would send the list to etcd, which scans every pod of the cluster for it.
pub(super) async fn list_pods(
    api: &Api,
    node: &str,
    not_older_than: ResourceVersion,
) -> Result<PodList, ApiError> {
    let params = ListParams::default()
        .fields(&format!("spec.nodeName={node}"))
        .matching(VersionMatch::NotOlderThan)
        .at(&not_older_than.to_string());
    let request = Request::new("/api/v1/pods").list(&params).map(or_protobuf);
    let body = api.call(LIST_PODS, request).await?;
    let list: ApiPodList = if protobuf::is_object(&body) {
        protobuf::pod_list(&body, api.detail).map_err(|it| ApiError::broken(LIST_PODS, &it))?
    } else {
        serde_json::from_slice(&body).map_err(|it| ApiError::broken(LIST_PODS, &it))?
    };
    list.into_model(api.detail).ok_or_else(|| incomplete(LIST_PODS))
}

async fn read_node(api: &Api, name: &str) -> Result<Option<Node>, ApiError> {
    let request = Request::new("/api/v1/nodes").get(name, &GetParams::default());
    let read: Option<ApiNode> = api.find(GET_NODE, request).await?;
    read.map(|read| read.node.ok_or_else(|| incomplete(GET_NODE))).transpose()
}

async fn take_step(api: &Api, call: &PodCall) -> Outcome {
    let pod = &call.pod;
    let result = match call.step {
        Step::Evict => {
            return evict(api, pod).await.unwrap_or_else(replies::eviction_failed);
        }
        Step::Read => read(api, pod).await,
        Step::Mark => mark(api, call).await,
        Step::Delete(version) => delete(api, pod, version).await,
        Step::Unmark => unmark(api, pod).await,
    };
    result.unwrap_or_else(replies::call_failed)
}

async fn evict(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    let params =
        EvictParams { delete_options: Some(guarded(pod, pod.version)), ..EvictParams::default() };
    api.call(EVICT, pods_beside(pod).evict(&pod.name, &params)).await?;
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

async fn mark(api: &Api, call: &PodCall) -> Result<Outcome, ApiError> {
    let message = format!("deleting because of the taint {}", call.taint);
    let condition = ["True", DELETION_REASON, &message];
    let marked = set_condition(api, &call.pod, call.pod.version, condition).await?;
    marked.into_model(api.detail).map(Outcome::Marked).ok_or_else(|| incomplete(PATCH_STATUS))
}

async fn delete(api: &Api, pod: &Pod, version: ResourceVersion) -> Result<Outcome, ApiError> {
    let request = pods_beside(pod).delete(&pod.name, &guarded(pod, version));
    api.call(DELETE, request).await?;
    Ok(Outcome::Deleted)
}

/// Reads the pod first: the mark may never have landed, or may have become someone else's.
async fn unmark(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    let Some(read) = get(api, pod).await? else {
        return Ok(Outcome::Gone);
    };
    let ours = read.has_our_mark();
    if let Some(staying) = read.into_model(api.detail).filter(|it| ours && !it.terminating) {
        let condition = ["False", "DeletionCancelled", "no longer deleting"];
        set_condition(api, pod, staying.version, condition).await?;
    }
    Ok(Outcome::Unmarked)
}

/// The pod as it is now; `None` if a namesake has taken its place.
async fn get(api: &Api, pod: &Pod) -> Result<Option<ApiPod>, ApiError> {
    let request = pods_beside(pod).get(&pod.name, &GetParams::default());
    let read: ApiPod = api.get(GET_POD, request).await?;
    let uid = read.uid().ok_or_else(|| incomplete(GET_POD))?;
    Ok((uid == &*pod.uid).then_some(read))
}

async fn set_condition(
    api: &Api,
    pod: &Pod,
    version: ResourceVersion,
    [status, reason, message]: [&str; 3],
) -> Result<ApiPod, ApiError> {
    let patch = Patch::Strategic(json!({
        "metadata": {"uid": pod.uid, "resourceVersion": version.to_string()},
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
    api.get(PATCH_STATUS, request).await
}

/// A UID alone does not keep an eviction off a namesake; with the version it does.
/// No grace period is given, so the pod's own applies.
fn guarded(pod: &Pod, version: ResourceVersion) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(pod.uid.to_string()),
        resource_version: Some(version.to_string()),
    })
}

fn pods_beside(pod: &Pod) -> Request {
    Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace))
}

fn incomplete(action: Action) -> ApiError {
    let problem = Problem::Broken("the reply lacks its metadata".to_owned());
    ApiError { action, problem }
}
