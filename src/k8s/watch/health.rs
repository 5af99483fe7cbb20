//! What the watches share: saying whether they are up, backing off, and noticing an outage.

use std::time::Duration;

use http::StatusCode;
use tokio::{sync::mpsc, time::Instant};
use tracing::{info, warn};

use crate::{
    engine::{Backoff, Failure, Input, OUTAGE, WATCH_RENEWAL, WatchKind},
    k8s::{ApiError, client::error::CallFailure},
    process::logging::LogLimiter,
};

/// The `timeoutSeconds` of each watch request.
#[expect(clippy::cast_possible_truncation, reason = "a few seconds")]
pub const WATCH_SECONDS: u32 = WATCH_RENEWAL.as_secs() as u32;

/// A watch that the server should have ended by now has gone silent. `kube`'s watcher uses the
/// same.
pub const IDLE_LIMIT: Duration = WATCH_RENEWAL.saturating_add(Duration::from_secs(5));

/// The watch waits for the check of its version, so that gets little more than the 3 s for which the
/// server waits for a version that it has not reached.
pub const CHECK_LIMIT: Duration = Duration::from_secs(5);

/// A watch that ends sooner than this has not worked.
const SHORT_LIVED: Duration = Duration::from_secs(1);

/// How to go on once a watch request has ended.
#[derive(PartialEq, Eq)]
pub enum Restart {
    /// From the version that it had reached.
    Resume,
    List,
}

/// The inputs that say that a watch is up, and that it is down.
pub struct UpAndDown<I> {
    pub up: I,
    pub down: I,
}

/// One watch's line to the API server and to whoever takes its inputs.
pub struct WatchHealth<I = Input> {
    resource: &'static str,
    inputs: mpsc::Sender<I>,
    /// Without these, removals go on while the watch is down.
    up_and_down: Option<UpAndDown<I>>,
    backoff: Backoff,
    failures: u32,
    /// The last moment at which the server was known to be there.
    contact: Instant,
    /// When the current watch was accepted; `None` while there is none.
    opened: Option<Instant>,
    log_limiter: LogLimiter,
}

impl WatchHealth {
    pub fn of_kind(kind: WatchKind, inputs: mpsc::Sender<Input>) -> Self {
        let resource = match kind {
            WatchKind::Nodes => "nodes",
            WatchKind::Pods => "pods",
        };
        Self::new(
            resource,
            inputs,
            Some(UpAndDown { up: Input::Connected(kind), down: Input::Lost(kind) }),
        )
    }
}

impl<I: Clone> WatchHealth<I> {
    pub fn new(
        resource: &'static str,
        inputs: mpsc::Sender<I>,
        up_and_down: Option<UpAndDown<I>>,
    ) -> Self {
        Self {
            resource,
            up_and_down,
            inputs,
            backoff: Backoff::new(fastrand::u64(..)),
            failures: 0,
            contact: Instant::now(),
            opened: None,
            log_limiter: LogLimiter::default(),
        }
    }

    pub fn resource(&self) -> &'static str {
        self.resource
    }

    pub async fn send(&self, input: I) {
        // The engine stops listening only when the process is about to end.
        let _ = self.inputs.send(input).await;
    }

    /// Notes that the server answered, and returns whether that ends an outage.
    pub fn heard(&mut self) -> bool {
        std::mem::replace(&mut self.contact, Instant::now()).elapsed() > OUTAGE
    }

    /// The server accepted a watch.
    pub async fn connected(&mut self) {
        match self.opened.map(|at| at.elapsed() < SHORT_LIVED) {
            // Watches that end at once, with no error, must not be renewed in a tight loop.
            Some(true) => self.back_off(None).await,
            Some(false) => self.failures = 0,
            None => {}
        }
        self.opened = Some(Instant::now());
        if self.log_limiter.end() {
            info!(resource = self.resource(), "the watch is up");
        }
        if let Some(UpAndDown { up, .. }) = &self.up_and_down {
            self.send(up.clone()).await;
        }
    }

    /// Says that the watch is down.
    pub async fn lost(&mut self) {
        if self.opened.take().is_some_and(|at| at.elapsed() >= SHORT_LIVED) {
            self.failures = 0;
        }
        if let Some(UpAndDown { down, .. }) = &self.up_and_down {
            self.send(down.clone()).await;
        }
    }

    /// Reports `error`, waits until it is time to try again, and says how.
    pub async fn failed(&mut self, error: ApiError) -> Restart {
        // A watch that was alive and then cut off was in contact until now.
        let cut_off = self.opened.is_some() && !matches!(error.problem, CallFailure::TimedOut(_));
        if cut_off && self.contact.elapsed() < IDLE_LIMIT {
            self.contact = Instant::now();
        }
        self.lost().await;
        let expired = error.has_code(StatusCode::GONE);
        // A server that was away may be back from a backup, and its history no longer ours.
        let was_away = !cut_off && error.rejection().is_none_or(|it| it.code.is_server_error());
        let failure = Failure::from(error);
        if expired {
            info!(resource = self.resource(), "the watch has expired; listing again");
        } else if self.log_limiter.allow() {
            let meanwhile = if self.up_and_down.is_some() {
                "no pod is removed"
            } else {
                "the last known labels count"
            };
            warn!(cause = failure.cause, "waiting for the API server; {meanwhile} meanwhile");
        }
        self.back_off(failure.retry_after).await;
        if expired || was_away { Restart::List } else { Restart::Resume }
    }

    /// The server has not yet reached the version that the watch is at, so it would stay silent.
    pub fn went_back(&self) {
        warn!(resource = self.resource(), "the API server's versions went back; listing again");
    }

    /// Passes over one event that is not JSON of the expected shape.
    pub fn skip(&self) {
        warn!(resource = self.resource(), "skipping a watch event that cannot be decoded");
    }

    async fn back_off(&mut self, retry_after: Option<Duration>) {
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(self.backoff.after(self.failures, retry_after)).await;
    }
}
