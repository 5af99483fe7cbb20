//! Watches every node.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc};

use super::{
    health::WatchHealth,
    listing::{Listed, follow},
};
use crate::{
    engine::{Input, WatchKind},
    k8s::{Api, ApiNode},
    model::Node,
};

/// Lists and watches the nodes for ever.
pub async fn watch_nodes(api: Api, inputs: mpsc::Sender<Input>, relist: Arc<Notify>) {
    follow::<ApiNode>(api, WatchHealth::of_kind(WatchKind::Nodes, inputs), relist).await;
}

impl Listed for ApiNode {
    type Model = Node;
    type Input = Input;

    fn model(self) -> Option<Node> {
        self.node
    }

    fn listed(nodes: Vec<Node>, after_outage: bool) -> Input {
        Input::NodesListed { nodes, after_outage }
    }

    fn changed(node: Node) -> Input {
        Input::NodeChanged(node)
    }

    fn deleted(node: Node) -> Input {
        Input::NodeDeleted(node)
    }
}
