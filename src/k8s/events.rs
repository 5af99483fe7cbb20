//! Writes Events, one at a time and only when no removal is waiting.

use std::{sync::Arc, time::Duration};

use chrono::SecondsFormat;
use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    task::{JoinError, JoinHandle},
};
use tracing::warn;

use super::{
    Api,
    client::error::{Action, ApiError},
};
use crate::{
    domain::{
        engine::{Backoff, Failure, FailureKind},
        model::{NodeName, Pod, Timestamp, Uid},
    },
    process::{
        logging::LogLimiter,
        metrics::{Dropped, Metrics},
    },
};

const CREATE: Action = Action::new("create", "events");

const CAPACITY: usize = 4096;
/// The last places are kept from countdowns and delays, for Events about removals.
const RESERVED: usize = CAPACITY / 4;
/// Nodes have a queue of their own, with room for both Events of each in the largest cluster.
const NODE_CAPACITY: usize = 10_000;
const ATTEMPTS: u32 = 3;

/// An Event that waits to be written.
#[derive(Debug)]
pub struct EventNote {
    pub subject: Subject,
    pub kind: EventKind,
    pub message: String,
    pub at: Timestamp,
}

/// The object that an Event is on.
#[derive(Debug)]
pub enum Subject {
    Pod(Arc<Pod>),
    Node(NodeName, Uid),
}

impl Subject {
    fn name(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.name,
            Self::Node(name, _) => name,
        }
    }

    /// Where its Events go.
    fn namespace(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.namespace,
            Self::Node(..) => "default",
        }
    }

    fn reference(&self) -> Value {
        match self {
            Self::Pod(pod) => json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            }),
            Self::Node(name, uid) => {
                json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid})
            }
        }
    }
}

/// What an Event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Scheduled,
    Cancelled,
    Held,
    Delayed,
    Loop,
    Ignored,
    UnreadableHold,
    UnknownToleration,
    Denied,
    Removed,
    ReplacementRequested,
    ReplacementReady,
    ReplacementSkipped,
    ReplacementFailed,
    ReplacementCancelled,
    NodeStarted,
    NodeFinished,
}

impl EventKind {
    fn type_and_reason(self) -> (&'static str, &'static str) {
        match self {
            Self::Scheduled => ("Normal", "TaintEvictionScheduled"),
            Self::Cancelled => ("Normal", "TaintEvictionCancelled"),
            Self::Held => ("Warning", "TaintEvictionHeld"),
            Self::Delayed => ("Warning", "TaintEvictionDelayed"),
            Self::Loop => ("Warning", "TaintEvictionLoop"),
            Self::Ignored => ("Normal", "TaintEvictionIgnored"),
            Self::UnreadableHold => ("Warning", "InvalidHoldUntil"),
            Self::UnknownToleration => ("Warning", "UnknownToleration"),
            Self::Denied => ("Warning", "TaintEvictionDenied"),
            Self::Removed => ("Normal", "TaintManagerEviction"),
            Self::ReplacementRequested => ("Normal", "TaintReplacementRequested"),
            Self::ReplacementReady => ("Normal", "TaintReplacementReady"),
            Self::ReplacementSkipped => ("Normal", "TaintReplacementSkipped"),
            Self::ReplacementFailed => ("Warning", "TaintReplacementFailed"),
            Self::ReplacementCancelled => ("Normal", "TaintReplacementCancelled"),
            Self::NodeStarted => ("Normal", "TaintEvictionStarted"),
            Self::NodeFinished => ("Normal", "TaintEvictionFinished"),
        }
    }
}

/// The bounded queues of Events, and the task that drains them.
pub struct Events {
    queue: mpsc::Sender<EventNote>,
    node_queue: mpsc::Sender<EventNote>,
    paused: watch::Sender<bool>,
    writer: JoinHandle<()>,
    metrics: Arc<Metrics>,
}

impl Events {
    pub fn start(api: Api, metrics: Arc<Metrics>) -> Self {
        let (queue, pod_notes) = mpsc::channel(CAPACITY);
        let (node_queue, node_notes) = mpsc::channel(NODE_CAPACITY);
        let (paused, pause) = watch::channel(false);
        let writer = tokio::spawn(write_all(api, [node_notes, pod_notes], pause, metrics.clone()));
        Self { queue, node_queue, paused, writer, metrics }
    }

    /// Queues an Event, or counts it as dropped. Never waits.
    pub fn record(&self, note: EventNote) {
        let crowded_out = matches!(
            note.kind,
            EventKind::Scheduled
                | EventKind::Delayed
                | EventKind::Ignored
                | EventKind::ReplacementSkipped
        ) && self.queue.capacity() <= RESERVED;
        let queue = match note.subject {
            Subject::Pod(_) => &self.queue,
            Subject::Node(..) => &self.node_queue,
        };
        if crowded_out || queue.try_send(note).is_err() {
            self.metrics.event_dropped(Dropped::QueueFull);
        }
    }

    /// Holds the queue back, so that removals have the API server to themselves.
    pub fn pause(&self, paused: bool) {
        self.paused.send_if_modified(|was| std::mem::replace(was, paused) != paused);
    }

    /// Waits for the writer to crash. It ends in no other way before [`Self::flush`].
    pub async fn crashed(&mut self) -> JoinError {
        match (&mut self.writer).await {
            Err(crash) => crash,
            Ok(()) => std::future::pending().await,
        }
    }

    /// Writes what is queued, for at most `limit`.
    pub async fn flush(self, limit: Duration) {
        self.pause(false);
        drop((self.queue, self.node_queue));
        if tokio::time::timeout(limit, self.writer).await.is_err() {
            warn!("stopping with Events unwritten");
        }
    }
}

async fn write_all(
    api: Api,
    [mut node_notes, mut pod_notes]: [mpsc::Receiver<EventNote>; 2],
    mut pause: watch::Receiver<bool>,
    metrics: Arc<Metrics>,
) {
    let mut backoff = Backoff::new(fastrand::u64(..));
    let mut log_limiter = LogLimiter::default();
    loop {
        let note = tokio::select! {
            biased;
            Some(note) = node_notes.recv() => note,
            Some(note) = pod_notes.recv() => note,
            else => return,
        };
        let body = body(&note, fastrand::u64(..)).to_string();
        for attempt in 1..=ATTEMPTS {
            // An error means that the sender is gone, and nothing is left to yield to.
            let _ = pause.wait_for(|paused| !paused).await;
            let Err(error) = write(&api, &note.subject, &body).await else {
                break;
            };
            let expected =
                error.rejection().is_some_and(|it| it.cause("NamespaceTerminating").is_some());
            let failure = Failure::from(error);
            if attempt < ATTEMPTS && failure.kind != FailureKind::Denied {
                tokio::time::sleep(backoff.after(attempt, failure.retry_after)).await;
                continue;
            }
            metrics.event_dropped(Dropped::WriteFailed);
            if !expected && log_limiter.allow() {
                warn!(object = note.subject.name(), cause = failure.cause, "dropped an Event");
            }
            break;
        }
    }
}

async fn write(api: &Api, subject: &Subject, body: &str) -> Result<(), ApiError> {
    let events = Request::new(format!("/api/v1/namespaces/{}/events", subject.namespace()));
    match api.call(CREATE, events.create(&PostParams::default(), body.into())).await {
        // The name is taken only if an earlier attempt went through after all.
        Err(error) if !error.has_code(http::StatusCode::CONFLICT) => Err(error),
        _ => Ok(()),
    }
}

fn body(note: &EventNote, nonce: u64) -> Value {
    let (kind, reason) = note.kind.type_and_reason();
    let at = note.at.to_rfc3339_opts(SecondsFormat::Secs, true);
    let name = note.subject.name();
    // Names sort by time, as kubectl lists by them, and stay within 253 characters.
    let stem = name[..name.floor_char_boundary(220)].trim_end_matches(['.', '-']);
    let name = format!("{stem}.{:x}{:04x}", note.at.timestamp_micros(), nonce % 0x1_0000);
    json!({
        "metadata": {"name": name},
        "involvedObject": note.subject.reference(),
        "type": kind,
        "reason": reason,
        "message": note.message,
        "source": {"component": "taint-evictor"},
        "reportingComponent": "taint-evictor",
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    })
}
