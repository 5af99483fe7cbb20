//! Watches every node.

use tokio::sync::mpsc;

use super::{
    health::Link,
    listing::{Listed, follow},
};
use crate::{
    domain::{
        engine::{Feed, Input},
        model::Node,
    },
    k8s::{Api, ApiNode},
};

/// Lists and watches the nodes for ever.
pub async fn watch_nodes(api: Api, inputs: mpsc::Sender<Input>) {
    follow::<ApiNode>(api, Link::of_feed(Feed::Nodes, inputs)).await;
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
