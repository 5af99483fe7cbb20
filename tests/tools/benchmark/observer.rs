//! Notes when pods get their `deletionTimestamp`, at little cost to the API server.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use kube::api::WatchEvent;
use serde::{Deserialize, de::IgnoredAny};
use testbed::client::Client;
use tokio::{sync::watch, task::JoinSet, time::timeout};

/// Longer than the slowest start, and than the last deadline.
const PATIENCE: Duration = Duration::from_secs(150);

/// Enough for the taints of a round and the neighbour's reads.
const SPARE_CONNECTIONS: usize = 16;

/// Metadata only. A watch of whole pods would share its encoding with taint-evictor's watch, and so
/// hide what that costs.
const ACCEPT: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Clone, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    deletion_timestamp: Option<IgnoredAny>,
}

type Departures = HashMap<String, Instant>;

/// A watch on the pods of one namespace, from the present on.
pub struct Observer {
    left: watch::Receiver<Departures>,
    task: JoinSet<Result<Departures>>,
}

impl Observer {
    pub async fn start(client: &Client, namespace: &str) -> Result<Self> {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let no_pods = format!("{pods}?resourceVersion=0&fieldSelector=spec.nodeName=none");
        let list = client.get(&no_pods).await?;
        let version = list["metadata"]["resourceVersion"].as_str().context("no version")?;
        let ((note, left), mut task) = (watch::channel(HashMap::new()), JoinSet::new());
        task.spawn(follow(client.clone(), pods, version.to_owned(), note));
        // The watch takes one of the client's connections for good.
        client.open_connections(SPARE_CONNECTIONS).await?;
        Ok(Self { left, task })
    }

    /// Waits until this many pods have left, and gives the moment of each by its name.
    pub async fn departures(&mut self, count: u32) -> Result<Departures> {
        while self.left.borrow_and_update().len() < count as usize {
            match timeout(PATIENCE, self.left.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return self.task.join_next().await.context("no watch")??,
                Err(_) => bail!("only {} of {count} pods left", self.left.borrow().len()),
            }
        }
        Ok(self.left.borrow().clone())
    }
}

/// Ends only in an error. In a storm the server drops a watch that lags, so it is opened again.
async fn follow(
    client: Client,
    pods: String,
    mut version: String,
    note: watch::Sender<Departures>,
) -> Result<Departures> {
    loop {
        let request = http::Request::get(format!("{pods}?watch=true&resourceVersion={version}"));
        let request = request.header("accept", ACCEPT).body(Vec::new())?;
        let mut events = pin!(client.0.request_events::<Object>(request).await?);
        while let Some(event) = events.next().await {
            match event? {
                WatchEvent::Modified(Object { metadata }) => {
                    version = metadata.resource_version;
                    if metadata.deletion_timestamp.is_some() {
                        note.send_modify(|left| {
                            left.entry(metadata.name).or_insert(Instant::now());
                        });
                    }
                }
                WatchEvent::Error(status) => bail!("the observer's watch failed: {status:?}"),
                _ => {}
            }
        }
    }
}
