//! Reads what the `drain` command needs to tell whether a workload that it has interrupted is back.

use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Api, ApiError, Collection, Encoding, Pages, Permission,
    decode::{ApiClaim, ApiScalable, LabelledNode, NodeSelectorTerms},
    reads::{GET_DEPLOYMENT, list_replicas, read_claim},
};
use crate::model::{DRAIN_NOTE, Node, Replica, ResourceVersion, Scale, Selector, WorkloadKey};

const NODES_PER_PAGE: u32 = 100;

#[derive(Deserialize)]
struct VolumeWithAffinity {
    spec: AffinityOfVolume,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AffinityOfVolume {
    node_affinity: Option<RequiredOfVolume>,
}

#[derive(Deserialize)]
struct RequiredOfVolume {
    #[serde(default)]
    required: NodeSelectorTerms,
}

/// `None` if the workload is no Deployment or `StatefulSet` of Kubernetes' own, or has gone.
pub async fn read_scale(api: &Api, workload: &WorkloadKey) -> Result<Option<Scale>, ApiError> {
    let (action, name) = match workload.name.split_once('/') {
        Some(("Deployment", name)) => (GET_DEPLOYMENT, name),
        Some(("StatefulSet", name)) => (Permission::new("get", "statefulsets"), name),
        _ => return Ok(None),
    };
    let all = Request::new(format!(
        "/apis/apps/v1/namespaces/{}/{}",
        workload.namespace, action.resource
    ));
    let read: Option<ApiScalable> = api.find(action, all.get(name, &GetParams::default())).await?;
    Ok(read.and_then(ApiScalable::into_model))
}

/// The workload's pods that have neither finished nor begun to terminate.
pub async fn read_replicas(
    api: &Api,
    workload: &WorkloadKey,
    scale: &Scale,
    not_older_than: ResourceVersion,
) -> Result<Vec<Replica>, ApiError> {
    let (mut replicas, _) =
        list_replicas(api, &workload.namespace, &scale.selector, not_older_than).await?;
    replicas.retain(|it| WorkloadKey::of(&it.pod) == *workload);
    Ok(replicas)
}

/// The terms of the node affinity of the claim's volume. There are none if it has no volume.
pub async fn read_volume_affinity(
    api: &Api,
    namespace: &str,
    claim: &str,
) -> Result<Vec<Selector>, ApiError> {
    let Some(name) = read_claim(api, namespace, claim).await?.and_then(ApiClaim::into_volume)
    else {
        return Ok(Vec::new());
    };
    let request = Request::new("/api/v1/persistentvolumes").get(&name, &GetParams::default());
    let read: Option<VolumeWithAffinity> =
        api.find(Permission::new("get", "persistentvolumes"), request).await?;
    Ok(read
        .and_then(|it| it.spec.node_affinity)
        .map(|it| it.required.selectors())
        .unwrap_or_default())
}

/// The text of the node's [`DRAIN_NOTE`], if it has one.
pub async fn read_drain_note(api: &Api, node: &str) -> Result<Option<String>, ApiError> {
    let request = Request::new("/api/v1/nodes").get(node, &GetParams::default());
    let read: Option<Value> = api.find(Permission::new("get", "nodes"), request).await?;
    Ok(read.and_then(|it| Some(it["metadata"]["annotations"][DRAIN_NOTE].as_str()?.to_owned())))
}

/// Every node, with all its labels.
pub async fn read_labelled_nodes(api: &Api) -> Result<Vec<Node>, ApiError> {
    let params = ListParams::default().limit(NODES_PER_PAGE);
    let pages = Pages::of(api, Collection::NODES, params, Encoding::Json);
    pages.decode_each(|it: LabelledNode| it.0).await
}
