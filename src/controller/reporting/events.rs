//! Writes Events, one at a time and only when no removal is waiting.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::{JoinError, JoinHandle},
};
use tracing::warn;

use crate::{
    controller::metrics::{Dropped, Metrics},
    engine::{Backoff, Failure, FailureKind},
    k8s::{
        Api,
        writes::events::{EventKind, EventNote, Regarding, create},
    },
    process::logging::LogLimiter,
};

const CAPACITY: usize = 4096;
/// The last places are kept from countdowns and delays, for Events about removals.
const RESERVED: usize = CAPACITY / 4;
/// Nodes have a queue of their own, with room for both Events of each in the largest cluster.
const NODE_CAPACITY: usize = 10_000;
const ATTEMPTS: u32 = 3;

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
        let writer = tokio::spawn(write_all(api, node_notes, pod_notes, pause, metrics.clone()));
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
            Regarding::Pod(_) | Regarding::Deployment(..) => &self.queue,
            Regarding::Node(..) => &self.node_queue,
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
    mut node_notes: mpsc::Receiver<EventNote>,
    mut pod_notes: mpsc::Receiver<EventNote>,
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
        let nonce = fastrand::u64(..);
        for attempt in 1..=ATTEMPTS {
            // An error means that the sender is gone, and nothing is left to yield to.
            let _ = pause.wait_for(|paused| !paused).await;
            let Err(error) = create(&api, &note, nonce).await else {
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
