//! A Node, as the API server sends it.

use std::sync::Arc;

use chrono::DateTime;
use k8s_openapi::api::core::v1::Node as WholeNode;
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

use super::{ApiMetadata, Lenient};
use crate::model::{Effect, HoldUntil, Node, Taint, Timestamp, text::one_line};

/// A node in the shape that `kube`'s watcher needs.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = WholeNode)]
#[serde(from = "WireNode")]
pub struct ApiNode {
    /// Only the version, by which the watcher resumes.
    metadata: ObjectMeta,
    /// `None` if it has no name.
    pub node: Option<Node>,
}

/// A node with its labels, which an [`ApiNode`] keeps only if it is tainted. `None` if it has no name.
#[derive(Clone, Deserialize)]
#[serde(from = "WireNode")]
pub struct LabelledNode(pub Option<Node>);

#[derive(Deserialize)]
struct WireNode {
    metadata: Option<ApiMetadata>,
    spec: Option<WireNodeSpec>,
}

#[derive(Deserialize)]
struct WireNodeSpec {
    #[serde(default)]
    taints: Lenient<Vec<Lenient<ApiTaint>>>,
    #[serde(default)]
    unschedulable: Lenient<bool>,
}

/// An entry of `spec.taints`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiTaint {
    key: String,
    value: Option<String>,
    effect: String,
    #[serde(default)]
    time_added: Lenient<Timestamp>,
}

impl From<WireNode> for ApiNode {
    fn from(wire: WireNode) -> Self {
        let metadata = wire.metadata.unwrap_or_default();
        let listed = wire.spec.as_ref().and_then(|spec| spec.taints.good()).into_iter().flatten();
        let taints: Vec<_> = listed.filter_map(Lenient::good).map(ApiTaint::model).collect();
        let cordoned = wire.spec.is_some_and(|it| it.unschedulable.good() == Some(&true));
        let node = metadata.name.as_deref().map(|name| metadata.node(name, &taints, cordoned));
        let resource_version = metadata.resource_version;
        Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, node }
    }
}

impl From<WireNode> for LabelledNode {
    fn from(mut wire: WireNode) -> Self {
        let labels = wire.metadata.as_mut().and_then(|it| it.labels.take()).unwrap_or_default();
        Self(ApiNode::from(wire).node.map(|node| Node { labels: labels.into(), ..node }))
    }
}

impl ApiTaint {
    pub fn model(&self) -> Arc<Taint> {
        Arc::new(Taint {
            key: self.key.as_str().into(),
            value: self.value.clone().unwrap_or_default(),
            effect: Effect::named(&self.effect),
            time_added: self.time_added.timestamp(),
        })
    }
}

impl ApiMetadata {
    /// The node that has this metadata.
    pub fn node(&self, name: &str, taints: &[Arc<Taint>], cordoned: bool) -> Node {
        let mut node = Node {
            name: name.into(),
            uid: self.uid.as_deref().unwrap_or_default().into(),
            version: self.version().unwrap_or_default(),
            taints_written: self.taints_written(),
            hold: self.hold(),
            ..Node::default()
        };
        node.set_taints(taints, cordoned);
        if node.repelling_taints().next().is_some() {
            node.labels = self.labels.clone().unwrap_or_default().into();
        }
        node
    }

    fn hold(&self) -> Option<HoldUntil> {
        let value = self.annotations.as_ref()?.hold_until.as_ref()?;
        Some(match DateTime::parse_from_rfc3339(value.trim()) {
            Ok(time) => HoldUntil::Time(time.to_utc()),
            Err(_) => HoldUntil::Unreadable(one_line(value)),
        })
    }

    /// Only a sole owner by `Update` is sure to have been stamped by the last write to the taints.
    fn taints_written(&self) -> Option<Timestamp> {
        let mut owners = self.owners(|spec| spec.taints.is_some());
        match (owners.next(), owners.next()) {
            (Some(owner), None) if owner.operation.as_deref() == Some("Update") => {
                owner.time.timestamp()
            }
            _ => None,
        }
    }
}
