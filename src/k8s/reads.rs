//! Reads nodes, namespaces and lists of pods.

use kube::{
    api::{GetParams, ListParams, VersionMatch},
    core::{ObjectList, Request},
};

use super::{
    Api,
    client::{
        api::or_protobuf,
        error::{ApiError, CallFailure, Permission},
    },
    decode::{ApiClaim, ApiNamespace, ApiNode, ApiPodList, protobuf},
};
use crate::{
    engine::PodList,
    model::{Labels, Node, Pod, Replica, ResourceVersion, Selector},
};

const GET_NODE: Permission = Permission::new("get", "nodes");
const LIST_NAMESPACES: Permission = Permission::new("list", "namespaces");
pub(super) const LIST_PODS: Permission = Permission::new("list", "pods");

// Replacing a pod first needs these too.
pub const GET_REPLICA_SET: Permission = Permission::new("get", "replicasets");
pub const GET_DEPLOYMENT: Permission = Permission::new("get", "deployments");
pub const GET_CLAIM: Permission = Permission::new("get", "persistentvolumeclaims");
pub const LIST_SERVICES: Permission = Permission::new("list", "services");
pub const LIST_BUDGETS: Permission = Permission::new("list", "poddisruptionbudgets");

/// Lists one node's pods from the API server's watch cache.
///
/// A `limit` would send the list to etcd, which scans every pod of the cluster for it.
pub async fn list_pods(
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
    let body = api.get_bytes(LIST_PODS, pods.list(params).map(or_protobuf)).await?;
    if protobuf::is_object(&body) {
        protobuf::pod_list(&body).map_err(|it| ApiError::broken(LIST_PODS, &it))
    } else {
        serde_json::from_slice(&body).map_err(|it| ApiError::broken(LIST_PODS, &it))
    }
}

/// By a list, since the RBAC permissions for namespaces have no `get`.
pub(super) async fn read_namespace(api: &Api, name: &str) -> Result<Option<Labels>, ApiError> {
    let params = ListParams::default().fields(&format!("metadata.name={name}"));
    let request = Request::new("/api/v1/namespaces").list(&params);
    let list: ObjectList<ApiNamespace> = api.get(LIST_NAMESPACES, request).await?;
    Ok(list.into_iter().find_map(ApiNamespace::into_model).map(|(_, labels)| labels))
}

pub async fn read_node(api: &Api, name: &str) -> Result<Option<Node>, ApiError> {
    let request = Request::new("/api/v1/nodes").get(name, &GetParams::default());
    let read: Option<ApiNode> = api.find(GET_NODE, request).await?;
    read.map(|read| read.node.ok_or_else(|| incomplete(GET_NODE))).transpose()
}

pub(super) async fn read_claim(
    api: &Api,
    namespace: &str,
    name: &str,
) -> Result<Option<ApiClaim>, ApiError> {
    let claims = Request::new(format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"));
    api.find(GET_CLAIM, claims.get(name, &GetParams::default())).await
}

/// The pods of a namespace that `selector` matches and that an owner would count, and the list's version.
pub(super) async fn list_replicas(
    api: &Api,
    namespace: &str,
    selector: &Selector,
    not_older_than: ResourceVersion,
) -> Result<(Vec<Replica>, ResourceVersion), ApiError> {
    let params = cached(not_older_than).labels(&selector.to_string());
    let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
    let list = list_some_pods(api, &pods, &params).await?;
    let version = list.version().unwrap_or(not_older_than);
    Ok((list.into_replicas().collect(), version))
}

pub(super) fn pods_beside(pod: &Pod) -> Request {
    Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace))
}

pub(super) fn incomplete(action: Permission) -> ApiError {
    let problem = CallFailure::Broken("the reply lacks its metadata".to_owned());
    ApiError { action, problem }
}
