//! Notes the moment at which each pod gets its `deletionTimestamp`.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Instant,
};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{client::Client, wait_for};

/// A pod at the moment when it was first seen terminating.
#[derive(Clone, Debug)]
pub struct Departure {
    pub at: Instant,
    pub pod: Value,
}

/// A watch on pods, which lasts as long as the API server does.
pub struct Departures {
    by_uid: Arc<Mutex<HashMap<String, Departure>>>,
    _watch: JoinSet<()>,
}

impl Departures {
    pub async fn watch(client: &Client) -> Result<Self> {
        Self::watch_path(client, "/api/v1/pods").await
    }

    pub async fn watch_namespace(client: &Client, namespace: &str) -> Result<Self> {
        Self::watch_path(client, &format!("/api/v1/namespaces/{namespace}/pods")).await
    }

    async fn watch_path(client: &Client, path: &str) -> Result<Self> {
        let events = client.watch(&format!("{path}?")).await?;
        let by_uid = Arc::new(Mutex::new(HashMap::new()));
        let (seen, mut watch) = (by_uid.clone(), JoinSet::new());
        watch.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                if let WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod) = event
                    && !pod["metadata"]["deletionTimestamp"].is_null()
                {
                    let at = Instant::now();
                    seen.lock().unwrap().entry(uid(&pod)).or_insert(Departure { at, pod });
                }
            }
        });
        Ok(Self { by_uid, _watch: watch })
    }

    /// The departure of this very pod, not of a namesake.
    pub fn of(&self, pod: &Value) -> Option<Departure> {
        self.by_uid.lock().unwrap().get(&uid(pod)).cloned()
    }

    pub async fn wait_for(&self, pod: &Value) -> Result<Departure> {
        let left = wait_for("a pod to leave", async || Ok(self.of(pod)));
        left.await.with_context(|| format!("pod {}", pod["metadata"]["name"]))
    }
}

fn uid(pod: &Value) -> String {
    pod["metadata"]["uid"].as_str().expect("a pod that came from the API server").to_owned()
}
