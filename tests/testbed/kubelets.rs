//! Stands in for the kubelets: starts each pod that is bound, and ends each that terminates.

use std::{collections::HashSet, pin::pin, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet};

use super::client::{Client, path_of};

/// A pod with this image never becomes Ready.
pub const BROKEN_IMAGE: &str = "broken";

/// How pods start.
#[derive(Default)]
struct Starting {
    delay: Duration,
    /// The namespaces whose pods do not.
    held: HashSet<String>,
}

pub struct Kubelets {
    starting: watch::Sender<Starting>,
    _watch: JoinSet<()>,
}

impl Kubelets {
    pub async fn start(client: &Client) -> Result<Self> {
        let events = client.watch("/api/v1/pods?fieldSelector=spec.nodeName!=&").await?;
        let (starting, client) = (watch::Sender::default(), client.clone());
        let (settings, mut task) = (starting.subscribe(), JoinSet::new());
        task.spawn(async move {
            let (mut events, mut seen, mut work) = (pin!(events), HashSet::new(), JoinSet::new());
            while let Some(event) = events.next().await {
                if let WatchEvent::Added(pod) | WatchEvent::Modified(pod) = event {
                    let terminating = !pod["metadata"]["deletionTimestamp"].is_null();
                    if seen.insert((pod["metadata"]["uid"].to_string(), terminating)) {
                        work.spawn(tend(client.clone(), pod, seen.len(), settings.clone()));
                    }
                }
            }
        });
        Ok(Self { starting, _watch: task })
    }

    /// From now on, a pod takes this long to become Ready.
    pub fn set_start_up(&self, delay: Duration) {
        self.starting.send_modify(|it| it.delay = delay);
    }

    /// No more pods of the namespace become Ready, until [`Self::release`].
    pub fn hold(&self, namespace: &str) {
        self.starting.send_modify(|it| it.held.extend([namespace.to_owned()]));
    }

    pub fn release(&self, namespace: &str) {
        self.starting.send_modify(|it| it.held.retain(|it| it != namespace));
    }
}

/// It fails if the pod has gone meanwhile, which is no matter. `number` makes its address.
async fn tend(
    client: Client,
    pod: Value,
    number: usize,
    mut starting: watch::Receiver<Starting>,
) -> Result<Value> {
    let path = path_of(&pod)?;
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return client.delete(&format!("{path}?gracePeriodSeconds=0")).await;
    }
    if pod["spec"]["containers"][0]["image"] == BROKEN_IMAGE {
        return Ok(pod);
    }
    let delay = starting.borrow().delay;
    tokio::time::sleep(delay).await;
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    starting.wait_for(|it| !it.held.contains(namespace)).await?;
    let (address, since) = (
        format!("10.0.{}.{}", number / 250, 1 + number % 250),
        &pod["metadata"]["creationTimestamp"],
    );
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": [ready]});
    client.patch(&format!("{path}/status"), &json!({"status": status})).await
}
