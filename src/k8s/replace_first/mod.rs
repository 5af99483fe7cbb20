//! Makes the calls that replacing a pod first takes.

mod read_workload;

use kube::{
    api::ListParams,
    core::{ObjectList, Request},
};

pub use self::read_workload::Selectors;
use super::{
    Api, ApiError, Permission,
    decode::{ApiPod, LabelledNode, protobuf},
    pages::{Collection, EncodedObject, Encoding, Pages},
    read_node,
    reads::{cached, list_some_pods},
    replies,
    writes::replace_first::{detach, dry_run_eviction, reattach, remove_orphan},
};
use crate::{
    engine::{Answer, ReplacementCall, ReplacementStep},
    model::{Detachment, HASH_LABEL, Node, Pod, ResourceVersion, Selector},
};

const PODS: Collection = Collection::core("Pod", "pods");
const PODS_PER_PAGE: u32 = 1000;

/// If none of so many nodes could take a replacement, it is taken that none can.
const NODES_LOOKED_AT: u32 = 100;

pub async fn perform(api: &Api, call: &ReplacementCall, selectors: &Selectors) -> Answer {
    let result = match call {
        ReplacementCall::Search { not_older_than } => {
            let marked =
                cached(*not_older_than).labels(&format!("{HASH_LABEL}={}", Detachment::MARKER));
            list_bound(api, &marked).await.map(Answer::Found)
        }
        ReplacementCall::ReadWorkload(call) => {
            let read = read_workload::read_workload(api, call, selectors).await;
            read.map(|it| it.map_or(Answer::Gone, |it| Answer::WorkloadRead(Box::new(it))))
        }
        ReplacementCall::Pod(pod, step) => match step {
            ReplacementStep::DryRunEviction => Ok(dry_run_eviction(api, pod).await),
            ReplacementStep::ListNodesInDomain { topology_keys, among } => {
                nodes_in_domain(api, &pod.node, topology_keys, among).await.map(Answer::Nodes)
            }
            ReplacementStep::Detach { marks, precondition } => {
                detach(api, pod, marks, *precondition).await
            }
            ReplacementStep::Reattach { timed_out } => Ok(reattach(api, pod, *timed_out).await),
            ReplacementStep::EvictOrphan | ReplacementStep::DeleteOrphan => {
                Ok(remove_orphan(api, pod, step).await)
            }
        },
    };
    result.unwrap_or_else(replies::replacement_failed)
}

/// Every pod that is detached now. One whose label alone was restored has nothing to select it by, so
/// all pods are read.
pub async fn detached_pods(api: &Api) -> Result<Vec<Pod>, ApiError> {
    let params = ListParams::default().limit(PODS_PER_PAGE);
    let (mut pages, mut found) = (Pages::of(api, PODS, params, Encoding::Protobuf), Vec::new());
    while let Some(EncodedObject { bytes, encoding }) = pages.next_object().await? {
        let pod: ApiPod = match encoding {
            Encoding::Protobuf => protobuf::item(&bytes).map_err(|it| PODS.broken(&it))?,
            Encoding::Json => serde_json::from_slice(&bytes).map_err(|it| PODS.broken(&it))?,
        };
        found.extend(pod.into_model(api.detail).filter(|it| it.detachment.is_some()));
    }
    Ok(found)
}

async fn nodes_in_domain(
    api: &Api,
    node: &str,
    topology_keys: &[String],
    among: &Selector,
) -> Result<Vec<Node>, ApiError> {
    let own = read_node(api, node).await?;
    let Some(mut selector) = own.and_then(|it| it.domain(topology_keys)) else {
        return Ok(Vec::new());
    };
    selector.0.extend(among.0.iter().cloned());
    let params = ListParams::default().fields("spec.unschedulable=false").limit(NODES_LOOKED_AT);
    let request = Request::new("/api/v1/nodes").list(&params.labels(&selector.to_string()));
    let list: ObjectList<LabelledNode> = api.get(Permission::new("list", "nodes"), request).await?;
    Ok(list.into_iter().filter_map(|it| it.0).collect())
}

/// Whether any pod with these labels is on a node.
pub async fn any_may_run(api: &Api, selector: &str) -> Result<bool, ApiError> {
    let params = cached(ResourceVersion::default()).labels(selector);
    Ok(!list_bound(api, &params).await?.is_empty())
}

async fn list_bound(api: &Api, params: &ListParams) -> Result<Vec<Pod>, ApiError> {
    let list = list_some_pods(api, &Request::new("/api/v1/pods"), params).await?;
    Ok(list.into_model(api.detail).map(|it| it.pods).unwrap_or_default())
}
