//! Drives an engine that is confined to one node, until that is done or the drain has to stop.

use std::time::Duration;

use tokio::{task::JoinError, time::sleep};

use super::{
    DrainError, DrainRun,
    baseline::Baseline,
    flags::SETTINGS,
    looks::{Looks, Occupancy},
    record::DrainRecord,
    recovery::RecoveryCheck,
    stop::Stop,
    stop_signs::StopSigns,
    summary::NodeReport,
    waits::{self, Awaited},
};
use crate::{
    controller::log_reply,
    engine::{Engine, Input, Reply, Role, Scope},
    k8s::{Calls, Watches},
    model::{Moment, NodeName},
    process::clock::Clock,
};

/// How often the display is brought up to date, and the end is looked for.
const TICK: Duration = Duration::from_millis(100);

/// A shorter wait for the API server is not worth a word.
const NOTICEABLE: Duration = Duration::from_secs(2);

/// For putting pods back. It fits the 30 s that a pod gets to stop by default.
const PUT_BACK_PATIENCE: Duration = Duration::from_secs(20);

pub struct NodeLoop<'a> {
    run: &'a mut DrainRun,
    node: NodeName,
    engine: Engine,
    clock: Clock,
    watches: Watches,
    calls: Calls,
    looks: Looks,
    record: DrainRecord,
    signs: StopSigns,
    /// As it was when the view was last up to date.
    awaited: Vec<Awaited>,
    /// The first reason to stop.
    stop: Option<Stop>,
}

impl<'a> NodeLoop<'a> {
    pub async fn drain(run: &'a mut DrainRun, node: &NodeName) -> Result<NodeReport, DrainError> {
        let (clock, scope) =
            (Clock::start(), Scope { nodes: [node.clone()].into(), ..run.scope.clone() });
        let watches = Watches::under(&run.api, &run.policy);
        // Even after a stop the engine runs, to put back what an earlier run may have left detached.
        let (baseline, stop) =
            match run.stopper.unless_stopped(Baseline::take(&run.api, node, &scope)).await {
                Ok(baseline) => (baseline.map_err(|cause| DrainError::Api { cause })?, None),
                Err(stop) => (Baseline::default(), Some(stop)),
            };
        let record = DrainRecord::new(scope.clone(), baseline.lost_earlier, clock.moment());
        let mut engine = Engine::new(SETTINGS, fastrand::u64(..));
        engine.confine_to(scope);
        engine.set_role(Role::Leader, clock.moment());
        let this = Self {
            node: node.clone(),
            calls: Calls::default(),
            looks: Looks::new(RecoveryCheck::new(run.api.clone(), node.clone(), baseline.ready)),
            signs: StopSigns::new(node.clone(), run.scope.nodes.clone(), clock.moment()),
            awaited: Vec::new(),
            stop,
            run,
            engine,
            clock,
            watches,
            record,
        };
        Ok(this.run_to_the_end().await?)
    }

    async fn run_to_the_end(mut self) -> Result<NodeReport, JoinError> {
        let mut is_done = false;
        while !is_done && self.stop.is_none() {
            self.run_for_a_tick().await?;
            is_done = self.stop.is_none() && self.take_stock();
        }
        let stop = self.stop.take();
        if stop.as_ref().is_some_and(|it| *it != Stop::ConnectionLost) {
            self.put_pods_back().await?;
        }
        let (took, detached) =
            (self.clock.moment().since(Moment::START), self.engine.own_detached_pods());
        Ok(NodeReport {
            node: self.node,
            took,
            record: self.record,
            stop,
            awaited: self.awaited,
            detached,
        })
    }

    /// A further signal cuts this short.
    async fn put_pods_back(&mut self) -> Result<(), JoinError> {
        self.engine.call_off_drain(self.clock.now());
        self.run.stopper.allow(PUT_BACK_PATIENCE);
        loop {
            self.run_for_a_tick().await?;
            let are_back = self.engine.own_detached_pods().iter().all(|it| it.is_orphaned());
            let is_sure =
                self.calls.in_flight() == 0 && self.engine.status(self.clock.moment()).watching;
            if (are_back && is_sure)
                || matches!(self.stop.take(), Some(Stop::Signal | Stop::TimedOut))
            {
                return Ok(());
            }
            self.run.display.show("Putting detached pods back", &[]);
        }
    }

    /// The engine's loop, as the controller runs it. It ends early if there is a reason to stop.
    async fn run_for_a_tick(&mut self) -> Result<(), JoinError> {
        let end = self.clock.moment() + TICK;
        while self.clock.moment() < end && self.stop.is_none() {
            let (idle, mut reply) =
                (self.engine.next_wake().min(end).since(self.clock.moment()), None);
            tokio::select! {
                stop = self.run.stopper.stopped() => self.stop = Some(stop),
                input = self.watches.next() => self.take_input(input?),
                Some(joined) = self.calls.next() => reply = Some(joined?),
                Some(look) = self.looks.next() => self.looks.take(look?, &mut self.record, self.clock.moment()),
                () = sleep(idle) => {}
            }
            // Whatever the watches have delivered is taken in before anything is decided.
            for input in self.watches.delivered().collect::<Vec<_>>() {
                self.take_input(input);
            }
            if let Some(reply) = reply {
                self.take_reply(reply);
            }
            self.act();
        }
        Ok(())
    }

    fn take_input(&mut self, input: Input) {
        let now = self.clock.now();
        if let Input::Pod(event) = &input {
            self.record.observe(event, now.moment);
        }
        self.stop = self.stop.take().or(self.signs.in_input(&input));
        self.engine.handle(input, now);
    }

    fn take_reply(&mut self, reply: Reply) {
        let now = self.clock.now();
        if let Reply::ListPods(_, Ok(list)) = &reply {
            self.record.listed(list, now.moment);
        }
        log_reply(&reply);
        self.engine.finish(reply, now);
    }

    fn act(&mut self) {
        let now = self.clock.now();
        self.engine.advance(now.moment);
        while self.stop.is_none()
            && let Some(call) = self.engine.poll_call(self.clock.now())
        {
            self.calls.send(&self.run.api, call);
        }
        self.run.reporter.status(&self.engine.status(now.moment), true);
        while let Some(notice) = self.engine.poll_notice() {
            self.record.take_notice(&notice, now.moment);
            self.run.reporter.notice(notice, Role::Leader, now);
        }
    }

    /// Shows what is awaited, and looks for a reason to stop. Returns whether the node is done.
    fn take_stock(&mut self) -> bool {
        let now = self.clock.moment();
        let is_in_sync = self.engine.status(now).in_sync;
        let outlook =
            self.engine.node_outlook(&self.node, now).filter(|it| it.is_known && is_in_sync);
        self.stop = self.signs.in_outlook(outlook.as_ref(), now);
        let Some(outlook) = outlook else {
            if now.since(self.signs.last_in_sync) > NOTICEABLE {
                self.run.display.show("Waiting for the API server", &self.awaited);
            }
            return false;
        };
        self.awaited = waits::pods(&outlook, self.signs.is_node_dead, now);
        let occupancy =
            if self.awaited.is_empty() { Occupancy::Empty } else { Occupancy::Occupied };
        self.looks.tend(&self.record, occupancy, now);
        let volumes = self.looks.awaited_volumes();
        self.awaited.extend(
            waits::workloads(&self.record).chain(volumes.unwrap_or_default().iter().cloned()),
        );
        self.run.display.show(&format!("Draining node {}", self.node), &self.awaited);
        self.awaited.is_empty() && volumes.is_some()
    }
}
