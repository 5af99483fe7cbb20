//! Reads the nodes that a command names or selects.

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;

use crate::{
    k8s::{Api, ApiError, ApiNode, Collection, Encoding, PAGE_SIZE, Pages, read_node},
    model::Node,
};

const READS_AT_ONCE: usize = 8;

/// Those of them that exist.
pub async fn nodes_named(api: &Api, names: &[String]) -> Result<Vec<Node>, ApiError> {
    let reads = stream::iter(names).map(|name| read_node(api, name)).buffered(READS_AT_ONCE);
    Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

/// An empty selector matches all.
pub async fn nodes_matching(api: &Api, selector: &str) -> Result<Vec<Node>, ApiError> {
    let params = ListParams::default().labels(selector).limit(PAGE_SIZE);
    Pages::of(api, Collection::NODES, params, Encoding::Json)
        .decode_each(|it: ApiNode| it.node)
        .await
}
