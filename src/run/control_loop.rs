//! The one loop: feed the engine, and carry out what it says.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::{JoinError, JoinSet},
    time::sleep,
};
use tracing::{info, warn};

use super::report::{Reporter, log_reply};
use crate::{
    admin::Pulse,
    clock::Clock,
    cluster::{self, Api},
    engine::{Engine, Input, Reply, Settings},
    metrics::Metrics,
    shutdown::Shutdown,
};

/// A watch waits when this many of its inputs are unread.
const INPUT_BUFFER: usize = 256;

/// The loop turns at least this often, to show that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Together these fit the 30 s that a pod gets to stop by default.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// The engine, and everything that it is wired to.
pub struct ControlLoop {
    engine: Engine,
    api: Api,
    clock: Clock,
    inputs: mpsc::Receiver<Input>,
    watches: JoinSet<()>,
    calls: JoinSet<Reply>,
    reporter: Reporter,
    pulse: watch::Sender<Pulse>,
}

impl ControlLoop {
    /// Starts the watches.
    pub fn start(
        settings: Settings,
        api: Api,
        metrics: Arc<Metrics>,
        clock: Clock,
        pulse: watch::Sender<Pulse>,
    ) -> Self {
        let (sender, inputs) = mpsc::channel(INPUT_BUFFER);
        let mut watches = JoinSet::new();
        watches.spawn(cluster::watch_nodes(api.clone(), sender.clone()));
        watches.spawn(cluster::watch_pods(api.clone(), sender));
        Self {
            engine: Engine::new(settings, fastrand::u64(..)),
            reporter: Reporter::new(api.clone(), metrics),
            calls: JoinSet::new(),
            api,
            clock,
            inputs,
            watches,
            pulse,
        }
    }

    /// Turns until a signal comes, then finishes the calls in flight. A second signal cuts that short.
    pub async fn run(mut self, mut shutdown: Shutdown) -> Result<(), JoinError> {
        loop {
            tokio::select! {
                biased;
                () = shutdown.requested() => break,
                turned = self.turn() => turned?,
            }
        }
        info!(calls_in_flight = self.calls.len(), "stopping");
        self.engine.wind_down();
        tokio::select! {
            drained = self.drain() => drained?,
            () = sleep(DRAIN_LIMIT) => warn!("stopping with calls unanswered"),
            () = shutdown.requested() => return Ok(()),
        }
        self.reporter.flush(FLUSH_LIMIT).await;
        Ok(())
    }

    async fn drain(&mut self) -> Result<(), JoinError> {
        while !self.calls.is_empty() {
            self.turn().await?;
        }
        Ok(())
    }

    /// Waits for something to happen, and acts on it. Cancelling the wait loses nothing.
    async fn turn(&mut self) -> Result<(), JoinError> {
        let idle = self
            .engine
            .next_wake()
            .since(self.clock.moment())
            .min(HEARTBEAT);
        let mut reply = None;
        tokio::select! {
            Some(input) = self.inputs.recv() => self.engine.handle(input, self.clock.now()),
            Some(joined) = self.calls.join_next() => reply = Some(joined?),
            Some(ended) = self.watches.join_next() => ended?,
            () = sleep(idle) => {}
        }
        // Whatever the watches have delivered is taken in before anything is decided.
        for _ in 0..self.inputs.len() {
            if let Ok(input) = self.inputs.try_recv() {
                self.engine.handle(input, self.clock.now());
            }
        }
        if let Some(reply) = reply {
            log_reply(&reply);
            self.engine.finish(reply, self.clock.now());
        }
        self.act();
        Ok(())
    }

    fn act(&mut self) {
        let now = self.clock.now();
        self.engine.advance(now.moment);
        while let Some(call) = self.engine.poll_call(self.clock.moment()) {
            self.calls.spawn(cluster::perform(self.api.clone(), call));
        }
        let status = self.engine.status(now.moment);
        self.reporter.status(&status);
        while let Some(notice) = self.engine.poll_notice() {
            self.reporter.notice(notice, now);
        }
        self.pulse.send_replace(Pulse {
            at: now.moment,
            status,
        });
    }
}
