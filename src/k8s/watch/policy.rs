//! Hands each new policy to the engine, and watches the labels that it reads.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::{Notify, mpsc, watch};

use super::{
    health::WatchHealth,
    listing::{Listed, follow},
};
use crate::{
    engine::{Input, NamespaceEvent},
    k8s::{Api, decode::ApiNamespace},
    model::Labels,
    policy::Policy,
};

/// The engine has been given `policy` already.
///
/// `watch_namespaces` runs as part of this task, so that if it crashes the process ends.
pub async fn watch_policy<F: Future<Output = ()>>(
    mut in_force: watch::Receiver<Arc<Policy>>,
    mut policy: Arc<Policy>,
    inputs: mpsc::Sender<Input>,
    relist_nodes: Arc<Notify>,
    watch_namespaces: impl Fn() -> F,
) {
    let mut namespaces = None;
    loop {
        if policy.reader_of_namespaces().is_none() {
            namespaces = None;
        } else if namespaces.is_none() {
            namespaces = Some(Box::pin(watch_namespaces()));
        }
        let handed_over = async {
            in_force.changed().await.ok()?;
            let new = in_force.borrow_and_update().clone();
            inputs.send(Input::Policy(new.clone())).await.ok().and(Some(new))
        };
        let new = tokio::select! {
            Some(()) = OptionFuture::from(namespaces.as_mut()) => None,
            new = handed_over => new,
        };
        let Some(new) = new else {
            return;
        };
        let old = std::mem::replace(&mut policy, new);
        if !policy.node_keys.is_subset(&old.node_keys) || policy.drain_taints != old.drain_taints {
            relist_nodes.notify_one();
        }
    }
}

/// Lists and watches the namespaces for ever.
pub async fn watch_namespaces(api: Api, inputs: mpsc::Sender<Input>) {
    follow::<ApiNamespace>(api, WatchHealth::new("namespaces", inputs, None), Arc::default()).await;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::policy;

    #[tokio::test]
    async fn a_crash_of_the_namespace_watch_is_a_crash_of_the_task() {
        let policy =
            policy("[{name: r, match: {namespaceSelector: {matchLabels: {a: b}}}, ignore: true}]");
        let (in_force, (inputs, _unread)) = (watch::Sender::new(policy.clone()), mpsc::channel(1));
        let crash = async || panic!("planted");
        let task =
            tokio::spawn(watch_policy(in_force.subscribe(), policy, inputs, Arc::default(), crash));
        let ended = tokio::time::timeout(testbed::PATIENCE, task).await.unwrap();
        assert!(ended.unwrap_err().is_panic());
    }
}
