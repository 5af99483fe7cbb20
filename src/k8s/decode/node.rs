//! A Node, as the API server sends it.

use std::sync::Arc;

use chrono::DateTime;
use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{Lenient, Metadata, effect, watchable};
use crate::{
    domain::model::{Effect, HoldUntil, Node, Taint, Timestamp},
    process::text::one_line,
};

/// A node in the shape that `kube`'s watcher needs.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct ApiNode {
    /// Only the version, by which the watcher resumes.
    meta: ObjectMeta,
    /// `None` if it has no name.
    pub node: Option<Node>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: Option<Metadata>,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    taints: Lenient<Vec<Lenient<WireTaint>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireTaint {
    key: String,
    value: Option<String>,
    effect: Option<String>,
    #[serde(default)]
    time_added: Lenient<Timestamp>,
}

impl From<Wire> for ApiNode {
    fn from(wire: Wire) -> Self {
        let metadata = wire.metadata.unwrap_or_default();
        let listed = wire.spec.as_ref().and_then(|spec| spec.taints.good());
        let taints = listed.into_iter().flatten().filter_map(|it| no_execute(it.good()?));
        let node = metadata.name.as_deref().map(|name| Node {
            name: name.into(),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            version: metadata.version().unwrap_or_default(),
            taints: taints.collect(),
            taints_written: taints_written(&metadata),
            hold: hold(&metadata),
        });
        let meta =
            ObjectMeta { resource_version: metadata.resource_version, ..ObjectMeta::default() };
        Self { meta, node }
    }
}

fn no_execute(wire: &WireTaint) -> Option<Arc<Taint>> {
    (effect(wire.effect.as_deref())? == Effect::NoExecute).then(|| {
        Arc::new(Taint {
            key: wire.key.as_str().into(),
            value: wire.value.clone().unwrap_or_default(),
            time_added: wire.time_added.timestamp(),
        })
    })
}

fn hold(metadata: &Metadata) -> Option<HoldUntil> {
    let value = metadata.annotations.as_ref()?.hold_until.as_ref()?;
    Some(match DateTime::parse_from_rfc3339(value.trim()) {
        Ok(time) => HoldUntil::Until(time.to_utc()),
        Err(_) => HoldUntil::Unreadable(one_line(value)),
    })
}

/// Only a sole owner by `Update` is sure to have been stamped by the last write to the taints.
fn taints_written(metadata: &Metadata) -> Option<Timestamp> {
    let mut owners = metadata.owners(|spec| spec.taints.is_some());
    match (owners.next(), owners.next()) {
        (Some(owner), None) if owner.operation.as_deref() == Some("Update") => {
            owner.time.timestamp()
        }
        _ => None,
    }
}

watchable!(ApiNode, ClusterResourceScope, "", "Node", "nodes");
