//! The one loop: feed the engine, and carry out what it says.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::JoinError,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{
    RunFlags,
    admin::{HEARTBEAT_PERIOD, Heartbeat},
    leadership::Leadership,
    reporting::{Reporter, log_reply},
    service::Service,
    status_route::{LoopState, Question},
};
use crate::{
    engine::{Engine, Notice, Reminders, Role},
    k8s::{Api, Calls, PolicyHealth, PolicySource, Warmer, Watches},
    model::Now,
    process::{clock::Clock, shutdown::Shutdown},
    status::report::RunSettings,
};

/// On the way out, the Lease is kept this long at most for removals that are half done.
const HAND_OVER_DELAY: Duration = Duration::from_millis(500);

/// With the flush of the Events, this fits the 30 s that a pod gets to stop by default.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

/// The engine, and everything that it is wired to.
pub struct ControlLoop {
    engine: Engine,
    /// For lists, which a standby makes too.
    api: Api,
    /// For everything else.
    leader_api: Api,
    clock: Clock,
    watches: Watches,
    calls: Calls,
    warmer: Warmer,
    leadership: Leadership,
    reporter: Reporter,
    reminders: Reminders,
    heartbeat: watch::Sender<Heartbeat>,
    questions: mpsc::Receiver<Question>,
    flags: BTreeMap<String, String>,
    policy: Option<(watch::Receiver<Arc<str>>, watch::Receiver<PolicyHealth>)>,
    /// How long the next step may wait.
    idle: Duration,
}

impl ControlLoop {
    /// Starts the watches.
    pub fn start(
        flags: &RunFlags,
        service: Service,
        questions: mpsc::Receiver<Question>,
    ) -> (Self, Shutdown) {
        let Service { api, metrics, clock, heartbeat, shutdown, policy } = service;
        let settings = flags.engine.settings();
        let leadership = Leadership::new(flags.election.settings(), &api, clock);
        let leader_api = api.under(leadership.lease_guard());
        let permissions_check = policy.as_ref().map(PolicySource::check_replacing);
        let mut this = Self {
            flags: flags.engine.values().clone(),
            policy: policy.as_ref().map(|it| (it.text_in_force(), it.health())),
            reminders: Reminders::new(flags.event_renewal.0),
            questions,
            engine: Engine::new(settings, fastrand::u64(..)),
            reporter: Reporter::new(leader_api.clone(), metrics),
            watches: Watches::start(&api, policy),
            calls: Calls::default(),
            warmer: Warmer::new(leader_api.clone(), settings.max_concurrent_removals.get()),
            idle: Duration::ZERO,
            api,
            leader_api,
            clock,
            leadership,
            heartbeat,
        };
        if let Some(check) = permissions_check {
            this.watches.supervise(check);
        }
        (this, shutdown)
    }

    /// Goes round until a signal comes, then finishes the calls in flight. A second signal cuts that
    /// short.
    pub async fn run(mut self, mut shutdown: Shutdown) -> Result<(), JoinError> {
        loop {
            tokio::select! {
                biased;
                () = shutdown.requested() => break,
                stepped = self.step() => stepped?,
            }
        }
        info!(calls_in_flight = self.calls.in_flight(), "stopping");
        tokio::select! {
            stopped = self.wind_down() => stopped?,
            () = sleep(DRAIN_LIMIT) => warn!("stopping with calls unanswered"),
            () = shutdown.requested() => return Ok(()),
        }
        self.reporter.flush().await;
        Ok(())
    }

    async fn wind_down(&mut self) -> Result<(), JoinError> {
        self.engine.wind_down();
        let drained = self.step_until(|this| this.calls.in_flight() == 0);
        timeout(HAND_OVER_DELAY, drained).await.unwrap_or(Ok(()))?;
        self.leadership.resign();
        self.act();
        self.step_until(|this| this.calls.in_flight() == 0 && this.leadership.has_left()).await
    }

    async fn step_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), JoinError> {
        while !done(self) {
            self.step().await?;
        }
        Ok(())
    }

    /// Waits for something to happen, and acts on it. Cancelling the wait loses nothing.
    async fn step(&mut self) -> Result<(), JoinError> {
        let (mut reply, mut question) = (None, None);
        tokio::select! {
            input = self.watches.next() => self.engine.handle(input?, self.clock.now()),
            Some(joined) = self.calls.next() => reply = Some(joined?),
            Some(taken) = self.leadership.reply() => taken?,
            crash = self.reporter.crashed() => return Err(crash),
            Some(asked) = self.questions.recv() => question = Some(asked),
            () = sleep(self.idle) => {}
        }
        // Whatever the watches have delivered is taken in before anything is decided.
        for input in self.watches.delivered() {
            self.engine.handle(input, self.clock.now());
        }
        if let Some(reply) = reply {
            log_reply(&reply);
            self.engine.finish(reply, self.clock.now());
        }
        self.act();
        if let Some(question) = question {
            self.answer(question);
        }
        Ok(())
    }

    fn answer(&self, question: Question) {
        let Heartbeat { at: now, leader, .. } = *self.heartbeat.borrow();
        let settings = || RunSettings {
            flags: self.flags.clone(),
            policy: self.policy.as_ref().map(|(text, _)| text.borrow().clone()),
            cannot_replace: self.policy.as_ref().is_some_and(|(_, it)| it.borrow().cannot_replace),
        };
        question(&LoopState { engine: &self.engine, settings: &settings, leader, now });
    }

    fn act(&mut self) {
        let now = self.clock.now();
        self.engine.advance(now.moment);
        let role = self.leadership.role();
        self.engine.set_role(role, now.moment);
        while let Some(call) = self.engine.poll_call(self.clock.now()) {
            let api = if call.is_for_any_role() { &self.api } else { &self.leader_api };
            self.calls.send(api, call);
        }

        let leader = role == Role::Leader;
        let status = self.engine.status(now.moment);
        if leader && status.in_sync && status.due.pods + status.held.pods == 0 {
            self.warmer.tend(now.moment);
        }
        let election_idle = self.leadership.campaign(status.watching);
        self.reporter.status(&status, leader);
        self.tell(role, now);
        self.heartbeat.send_replace(Heartbeat { at: now.moment, status, leader });
        let engine_idle = self.engine.next_wake().since(self.clock.moment());
        self.idle = engine_idle.min(election_idle).min(HEARTBEAT_PERIOD);
    }

    fn tell(&mut self, role: Role, now: Now) {
        while let Some(notice) = self.engine.poll_notice() {
            if let Notice::Pod(notice) = &notice {
                self.reminders.note(notice, now.moment);
            }
            self.reporter.notice(notice, role, now);
        }
        for reminder in self.reminders.due(&self.engine, now.moment) {
            if role == Role::Leader {
                self.reporter.record(reminder, now);
            }
        }
    }
}
