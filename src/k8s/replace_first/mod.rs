//! Makes the calls that replacing a pod first takes.

mod read_workload;

use kube::{api::ListParams, core::Request};

pub use self::read_workload::Selectors;
use super::{
    Api, ApiError,
    reads::{cached, list_some_pods},
    writes::{
        access_review,
        replace_first::{self as marks, PATCH, dry_run_eviction, patch},
    },
};
use crate::{
    engine::{Answer, ReplacementCall, ReplacementStep},
    model::{Detachment, HASH_LABEL, Pod, ResourceVersion},
};

pub async fn perform(api: &Api, call: &ReplacementCall, selectors: &Selectors) -> Answer {
    let result = match call {
        ReplacementCall::Search { not_older_than, if_allowed } => {
            search(api, *not_older_than, *if_allowed).await.map(Answer::Found)
        }
        ReplacementCall::ReadWorkload { namespace, replica_set, not_older_than } => {
            let read_workload = read_workload::read_workload(
                api,
                namespace,
                replica_set,
                *not_older_than,
                selectors,
            )
            .await;
            read_workload.map(|it| it.map_or(Answer::Gone, |it| Answer::WorkloadRead(Box::new(it))))
        }
        ReplacementCall::Pod(pod, ReplacementStep::DryRunEviction) => {
            return dry_run_eviction(api, pod).await;
        }
        ReplacementCall::Pod(pod, ReplacementStep::Detach { hash, at, precondition }) => {
            return patch(api, pod, marks::detach(pod, hash, *at, *precondition)).await;
        }
        ReplacementCall::Pod(pod, ReplacementStep::Reattach { timed_out }) => {
            return match patch(api, pod, marks::reattach(pod, *timed_out)).await {
                // Only the UID is named, so a new pod of the same name has taken its place.
                Answer::Stale => Answer::Gone,
                answer => answer,
            };
        }
    };
    result.unwrap_or_else(|error| Answer::Failed(error.into()))
}

/// Every pod that is detached now, by a consistent read.
pub async fn detached_pods(api: &Api) -> Result<Vec<Pod>, ApiError> {
    list_detached(api, ListParams::default()).await
}

async fn search(
    api: &Api,
    not_older_than: ResourceVersion,
    if_allowed: bool,
) -> Result<Vec<Pod>, ApiError> {
    if if_allowed && !access_review::is_allowed(api, "", PATCH).await? {
        return Ok(Vec::new());
    }
    list_detached(api, cached(not_older_than)).await
}

/// Whether any pod with these labels is on a node.
pub async fn any_may_run(api: &Api, selector: &str) -> Result<bool, ApiError> {
    let params = cached(ResourceVersion::default()).labels(selector);
    Ok(!list_bound(api, &params).await?.is_empty())
}

async fn list_detached(api: &Api, params: ListParams) -> Result<Vec<Pod>, ApiError> {
    list_bound(api, &params.labels(&format!("{HASH_LABEL}={}", Detachment::MARKER))).await
}

async fn list_bound(api: &Api, params: &ListParams) -> Result<Vec<Pod>, ApiError> {
    let list = list_some_pods(api, &Request::new("/api/v1/pods"), params).await?;
    Ok(list.into_model(api.detail).map(|it| it.pods).unwrap_or_default())
}
