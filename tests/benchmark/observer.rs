//! Notes when pods get their `deletionTimestamp`, at little cost to the API server.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::api::WatchEvent;
use serde::{Deserialize, de::IgnoredAny};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::testbed::client::Client;

/// The stock built-in controller needs this long for about 2,000 pods.
const PATIENCE: Duration = Duration::from_secs(300);

/// Metadata only. A watch of whole pods would share its encoding with taint-evictor's watch, and so
/// hide what that costs.
const ACCEPT: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Clone, Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    deletion_timestamp: Option<IgnoredAny>,
}

/// A watch on the pods of one namespace, from the present on.
pub struct Observer {
    left: watch::Receiver<HashMap<String, Instant>>,
    _task: JoinSet<()>,
}

impl Observer {
    pub async fn start(client: &Client, namespace: &str) -> Result<Self> {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let no_pods = format!("{pods}?resourceVersion=0&fieldSelector=spec.nodeName=none");
        let list = client.get(&no_pods).await?;
        let version = list["metadata"]["resourceVersion"].as_str().context("no version")?;
        let request = http::Request::get(format!("{pods}?watch=true&resourceVersion={version}"));
        let events =
            client.0.request_events::<Object>(request.header("accept", ACCEPT).body(Vec::new())?);
        let events = events.await?;
        let ((note, left), mut task) = (watch::channel(HashMap::new()), JoinSet::new());
        task.spawn(async move {
            let mut events = pin!(events);
            while let Some(Ok(event)) = events.next().await {
                if let WatchEvent::Modified(Object { metadata }) = event
                    && metadata.deletion_timestamp.is_some()
                {
                    note.send_modify(|left| {
                        left.entry(metadata.name).or_insert(Instant::now());
                    });
                }
            }
        });
        Ok(Self { left, _task: task })
    }

    /// Waits until this many pods have left, and gives the moment of each by its name.
    pub async fn departures(&mut self, count: u32) -> Result<HashMap<String, Instant>> {
        let all = self.left.wait_for(|left| left.len() >= count as usize);
        let all = timeout(PATIENCE, all).await.context("some pods never left")?;
        Ok(all.context("the watch ended")?.clone())
    }
}
