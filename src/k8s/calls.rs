//! Makes the calls that the engine asks for.

use std::collections::HashMap;

use chrono::{SecondsFormat, Utc};
use kube::{
    api::{
        DeleteParams, EvictParams, GetParams, ListParams, Patch, PatchParams, Preconditions,
        VersionMatch,
    },
    core::{ObjectList, Request},
};
use serde_json::json;
use tokio::{
    sync::oneshot,
    task::{JoinError, JoinSet},
};

use super::{
    Api,
    client::{
        api::or_protobuf,
        error::{Action, ApiError, Problem},
    },
    decode::{ApiNamespace, ApiNode, ApiPod, ApiPodList, DELETION_REASON, SIGNATURE, protobuf},
    replacing::{self, Selectors},
    replies,
};
use crate::domain::{
    engine::{Call, Failure, Outcome, PodCall, PodList, Precondition, Reply, Step},
    model::{Labels, Node, Pod, ResourceVersion, Uid},
};

const GET_NODE: Action = Action::new("get", "nodes");
const LIST_NAMESPACES: Action = Action::new("list", "namespaces");
const LIST_PODS: Action = Action::new("list", "pods");
const GET_POD: Action = Action::new("get", "pods");
pub(super) const EVICT: Action = Action::new("create", "pods/eviction");
const PATCH_STATUS: Action = Action::new("patch", "pods/status");
const DELETE: Action = Action::new("delete", "pods");

/// The calls in flight, which end when this is dropped.
#[derive(Default)]
pub struct Calls {
    tasks: JoinSet<Reply>,
    /// A call on a pod lasts only as long as its entry here.
    wanted: HashMap<Uid, oneshot::Sender<()>>,
    selectors: Selectors,
}

impl Calls {
    /// Makes `call`, once.
    pub fn send(&mut self, api: &Api, call: Call) {
        let (wanted, abandoned) = oneshot::channel();
        if let Call::Pod(call) = &call {
            self.wanted.insert(call.pod.uid.clone(), wanted);
        }
        self.tasks.spawn(perform(api.clone(), call, abandoned, self.selectors.clone()));
    }

    /// Gives up the call on this pod. It still gets a reply.
    pub fn abandon(&mut self, uid: &Uid) {
        self.wanted.remove(uid);
    }

    /// Waits for a reply; `None` if no call is in flight. Cancelling loses nothing.
    pub async fn next(&mut self) -> Option<Result<Reply, JoinError>> {
        let reply = self.tasks.join_next().await;
        if let Some(Ok(Reply::Pod(call, _))) = &reply {
            self.wanted.remove(&call.pod.uid);
        }
        reply
    }

    pub fn in_flight(&self) -> usize {
        self.tasks.len()
    }
}

async fn perform(
    api: Api,
    call: Call,
    abandoned: oneshot::Receiver<()>,
    selectors: Selectors,
) -> Reply {
    match call {
        Call::ListPods(call) => {
            let api = call.time_limit.map(|limit| api.within(limit)).unwrap_or(api);
            let result = list_pods(&api, &call.node, call.not_older_than).await;
            Reply::ListPods(call, result.map_err(Failure::from))
        }
        Call::ReadNamespace(name) => {
            let result = read_namespace(&api, &name).await;
            Reply::ReadNamespace(name, result.map_err(Failure::from))
        }
        Call::ReadNode(call) => {
            let result = read_node(&api, &call.node).await;
            Reply::ReadNode(call, result.map_err(Failure::from))
        }
        Call::Pod(call) => {
            let api = call.time_limit.map(|limit| api.within(limit)).unwrap_or(api);
            let outcome = tokio::select! {
                biased;
                outcome = take_step(&api, &call) => outcome,
                _ = abandoned => Outcome::Failed(Failure::abandoned()),
            };
            Reply::Pod(call, outcome)
        }
        Call::Replacement(call) => {
            let answer = replacing::perform(&api, &call, &selectors).await;
            Reply::Replacement(call, answer)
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
    let params = cached(not_older_than).fields(&format!("spec.nodeName={node}"));
    let list = list_some_pods(api, &Request::new("/api/v1/pods"), &params).await?;
    list.into_model(api.detail).ok_or_else(|| incomplete(LIST_PODS))
}

/// For a list from the API server's watch cache.
pub(super) fn cached(not_older_than: ResourceVersion) -> ListParams {
    ListParams::default().matching(VersionMatch::NotOlderThan).at(&not_older_than.to_string())
}

pub(super) async fn list_some_pods(
    api: &Api,
    pods: &Request,
    params: &ListParams,
) -> Result<ApiPodList, ApiError> {
    let body = api.call(LIST_PODS, pods.list(params).map(or_protobuf)).await?;
    if protobuf::is_object(&body) {
        protobuf::pod_list(&body).map_err(|it| ApiError::broken(LIST_PODS, &it))
    } else {
        serde_json::from_slice(&body).map_err(|it| ApiError::broken(LIST_PODS, &it))
    }
}

/// By a list, since the RBAC permissions for namespaces have no `get`.
async fn read_namespace(api: &Api, name: &str) -> Result<Option<Labels>, ApiError> {
    let params = ListParams::default().fields(&format!("metadata.name={name}"));
    let request = Request::new("/api/v1/namespaces").list(&params);
    let list: ObjectList<ApiNamespace> = api.get(LIST_NAMESPACES, request).await?;
    Ok(list.into_iter().find_map(ApiNamespace::into_model).map(|(_, labels)| labels))
}

pub(super) async fn read_node(api: &Api, name: &str) -> Result<Option<Node>, ApiError> {
    let request = Request::new("/api/v1/nodes").get(name, &GetParams::default());
    let read: Option<ApiNode> = api.find(GET_NODE, request).await?;
    read.map(|read| read.node.ok_or_else(|| incomplete(GET_NODE))).transpose()
}

async fn take_step(api: &Api, call: &PodCall) -> Outcome {
    let pod = &call.pod;
    let version = (call.precondition == Precondition::UidAndVersion).then_some(pod.version);
    let result = match call.step {
        Step::Evict => {
            return evict(api, pod).await.unwrap_or_else(replies::eviction_failed);
        }
        Step::Read => read(api, pod).await,
        Step::Mark => mark(api, call, version).await,
        Step::Delete => delete(api, pod, version).await,
        Step::Unmark => unmark(api, pod).await,
    };
    result.unwrap_or_else(replies::call_failed)
}

async fn evict(api: &Api, pod: &Pod) -> Result<Outcome, ApiError> {
    let params = EvictParams {
        delete_options: Some(guarded(pod, Some(pod.version))),
        ..EvictParams::default()
    };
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

async fn mark(
    api: &Api,
    call: &PodCall,
    version: Option<ResourceVersion>,
) -> Result<Outcome, ApiError> {
    let message = format!("deleting because of the taint {}", call.taint);
    let condition = ["True", DELETION_REASON, &message];
    let marked = set_condition(api, &call.pod, version, condition).await?;
    marked.into_model(api.detail).map(Outcome::Marked).ok_or_else(|| incomplete(PATCH_STATUS))
}

async fn delete(
    api: &Api,
    pod: &Pod,
    version: Option<ResourceVersion>,
) -> Result<Outcome, ApiError> {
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
        set_condition(api, pod, Some(staying.version), condition).await?;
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
    api.get(PATCH_STATUS, request).await
}

/// A UID alone keeps a delete off a namesake. An eviction needs the version too.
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

pub(super) fn pods_beside(pod: &Pod) -> Request {
    Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace))
}

pub(super) fn incomplete(action: Action) -> ApiError {
    let problem = Problem::Broken("the reply lacks its metadata".to_owned());
    ApiError { action, problem }
}
