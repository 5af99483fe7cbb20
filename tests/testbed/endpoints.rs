//! Follows how many ready endpoints each Service has.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::StreamExt;
use kube::api::WatchEvent;
use tokio::task::JoinSet;

use super::{client::Client, wait_until};

/// What a Service has had since it was last [`Endpoints::wait_for`]ed.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub ready: usize,
    pub fewest: usize,
    /// How long it has had none, not counting a gap that is still open.
    pub downtime: Duration,
    down_since: Option<Instant>,
}

/// A watch on `EndpointSlice`s. A Service of up to 100 pods has one.
pub struct Endpoints {
    /// By `namespace/name`.
    records: Arc<Mutex<HashMap<String, Record>>>,
    _watch: JoinSet<()>,
}

impl Endpoints {
    pub async fn watch(client: &Client) -> Result<Self> {
        let events = client.watch("/apis/discovery.k8s.io/v1/endpointslices?").await?;
        let records: Arc<Mutex<HashMap<String, Record>>> = Arc::default();
        let (shared, mut task) = (records.clone(), JoinSet::new());
        task.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let (WatchEvent::Added(slice) | WatchEvent::Modified(slice)) = event else {
                    continue;
                };
                let metadata = &slice["metadata"];
                let names =
                    [&metadata["namespace"], &metadata["labels"]["kubernetes.io/service-name"]];
                let service = names.map(|it| it.as_str().unwrap_or_default()).join("/");
                let endpoints = slice["endpoints"].as_array().into_iter().flatten();
                let ready = endpoints.filter(|it| it["conditions"]["ready"] == true).count();
                shared.lock().unwrap().entry(service).or_default().note(ready);
            }
        });
        Ok(Self { records, _watch: task })
    }

    pub fn of(&self, service: &str) -> Record {
        self.records.lock().unwrap().get(service).copied().unwrap_or_default()
    }

    /// Waits until the Service has this many, and starts its record afresh.
    pub async fn wait_for(&self, service: &str, ready: usize) -> Result<()> {
        wait_until(&format!("{ready} endpoints of {service}"), async || {
            Ok(self.of(service).ready == ready)
        })
        .await?;
        self.records
            .lock()
            .unwrap()
            .insert(service.to_owned(), Record { ready, fewest: ready, ..Record::default() });
        Ok(())
    }
}

impl Record {
    fn note(&mut self, ready: usize) {
        (self.ready, self.fewest) = (ready, self.fewest.min(ready));
        if ready == 0 {
            self.down_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.down_since.take() {
            self.downtime += since.elapsed();
        }
    }
}
