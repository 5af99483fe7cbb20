//! Follows the pods of each namespace, and keeps every change.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::{client::Client, objects::condition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub name: String,
    pub deployment: usize,
    pub node: Option<usize>,
    pub state: State,
    pub is_detached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    NotReady,
    Ready,
    /// Terminating, or deleted.
    Gone,
}

/// The changes to one namespace's pods, each with its time since the case began.
#[derive(Clone, Debug, Default)]
pub struct History(pub Vec<(Duration, Pod)>);

type Changes = HashMap<String, Vec<(Instant, Pod)>>;

pub struct PodWatch {
    by_namespace: Arc<Mutex<Changes>>,
    _watch: JoinSet<()>,
}

impl PodWatch {
    pub async fn start(client: &Client) -> Result<Self> {
        let events = client.watch("/api/v1/pods?labelSelector=team&").await?;
        let by_namespace: Arc<Mutex<Changes>> = Arc::default();
        let (shared, mut task) = (by_namespace.clone(), JoinSet::new());
        task.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                let Some((namespace, pod)) = read(&event) else {
                    continue;
                };
                let mut by_namespace = shared.lock().unwrap();
                let changes = by_namespace.entry(namespace.to_owned()).or_default();
                if changes.iter().rfind(|it| it.1.name == pod.name).is_none_or(|it| it.1 != pod) {
                    changes.push((Instant::now(), pod));
                }
            }
        });
        Ok(Self { by_namespace, _watch: task })
    }

    /// What happened before `began` has the time zero.
    pub fn history(&self, namespace: &str, began: Instant) -> History {
        let by_namespace = self.by_namespace.lock().unwrap();
        let changes = by_namespace.get(namespace).into_iter().flatten();
        History(
            changes.map(|(at, pod)| (at.saturating_duration_since(began), pod.clone())).collect(),
        )
    }

    pub fn pods(&self, namespace: &str) -> Vec<Pod> {
        self.history(namespace, Instant::now()).pods().cloned().collect()
    }
}

impl History {
    /// Those that are there at its end.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        let latest: BTreeMap<_, _> = self.0.iter().map(|(_, pod)| (&pod.name, pod)).collect();
        latest.into_values().filter(|it| it.state != State::Gone)
    }

    pub fn last_change(&self) -> Duration {
        self.0.last().map(|it| it.0).unwrap_or_default()
    }
}

fn read(event: &WatchEvent<Value>) -> Option<(&str, Pod)> {
    let (WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod)) = event
    else {
        return None;
    };
    let number = |name: &Value| name.as_str()?.rsplit('-').next()?.parse().ok();
    let metadata = &pod["metadata"];
    let state =
        if matches!(event, WatchEvent::Deleted(_)) || !metadata["deletionTimestamp"].is_null() {
            State::Gone
        } else if condition(pod, "Ready")["status"] == "True" {
            State::Ready
        } else {
            State::NotReady
        };
    let pod = Pod {
        name: metadata["name"].as_str()?.to_owned(),
        deployment: number(&metadata["labels"]["app"])?,
        node: number(&pod["spec"]["nodeName"]),
        state,
        is_detached: metadata["labels"]["pod-template-hash"] == "taint-evictor-detached",
    };
    Some((metadata["namespace"].as_str()?, pod))
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, pod) in
            self.0.iter().filter(|(at, pod)| !at.is_zero() || pod.state == State::Ready)
        {
            let node = pod.node.map_or("no node".to_owned(), |it| format!("node {it}"));
            let detached = if pod.is_detached { ", detached" } else { "" };
            writeln!(
                f,
                "  {:6.1} s  {}: {node}, {:?}{detached}",
                at.as_secs_f64(),
                pod.name,
                pod.state
            )?;
        }
        Ok(())
    }
}
