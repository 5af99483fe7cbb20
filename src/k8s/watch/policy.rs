//! Hands each new policy to the engine, and watches the labels that it reads.

use std::sync::Arc;

use tokio::{
    sync::{Notify, mpsc, watch},
    task::JoinSet,
};

use super::{
    health::WatchHealth,
    listing::{Listed, follow},
};
use crate::{
    domain::{
        engine::{Input, NamespaceEvent},
        model::Labels,
        policy::Policy,
    },
    k8s::{Api, decode::ApiNamespace},
};

/// The engine has been given `policy` already.
pub async fn watch_policy(
    api: Api,
    mut in_force: watch::Receiver<Arc<Policy>>,
    mut policy: Arc<Policy>,
    inputs: mpsc::Sender<Input>,
    relist_nodes: Arc<Notify>,
) {
    let mut namespaces = JoinSet::new();
    loop {
        if policy.reader_of_namespaces().is_none() {
            namespaces.shutdown().await;
        } else if namespaces.is_empty() {
            let health = WatchHealth::new("namespaces", inputs.clone(), None);
            namespaces.spawn(follow::<ApiNamespace>(api.clone(), health, Arc::default()));
        }
        if in_force.changed().await.is_err() {
            return;
        }
        let old = std::mem::replace(&mut policy, in_force.borrow_and_update().clone());
        // The engine stops listening only when the process is about to end.
        let _ = inputs.send(Input::Policy(policy.clone())).await;
        if !policy.node_keys.is_subset(&old.node_keys) || policy.drain_taints != old.drain_taints {
            relist_nodes.notify_one();
        }
    }
}

impl Listed for ApiNamespace {
    type Model = (Arc<str>, Labels);
    type Input = Input;

    fn model(self) -> Option<Self::Model> {
        self.into_model()
    }

    fn listed(all: Vec<Self::Model>, _: bool) -> Input {
        Input::Namespaces(NamespaceEvent::Listed(all))
    }

    fn changed((name, labels): Self::Model) -> Input {
        Input::Namespaces(NamespaceEvent::Changed(name, labels))
    }

    fn deleted((name, _): Self::Model) -> Input {
        Input::Namespaces(NamespaceEvent::Deleted(name))
    }
}
