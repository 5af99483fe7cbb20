//! The loop around a [`Comparison`]. It makes no call but list and watch.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::mpsc,
    task::{JoinError, JoinSet},
    time::sleep,
};

use super::{budget_watch::watch_budgets, comparison::Comparison};
use crate::{
    controller::{admin::HEARTBEAT_PERIOD, log_reply},
    engine::dry_run::BudgetInput,
    k8s::{Api, Calls, PolicySource, Watches},
    process::clock::Clock,
};

/// A comparison that the loop and the HTTP server both reach.
#[derive(Clone)]
pub struct SharedComparison(Arc<Mutex<Comparison>>);

impl SharedComparison {
    pub fn new(comparison: Comparison) -> Self {
        Self(Arc::new(Mutex::new(comparison)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Comparison> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A comparison, and the watches that feed it.
pub struct WatchLoop {
    comparison: SharedComparison,
    api: Api,
    clock: Clock,
    watches: Watches,
    budgets: mpsc::Receiver<BudgetInput>,
    budget_watch: JoinSet<()>,
    lists: Calls,
    idle: Duration,
}

impl WatchLoop {
    pub fn start(
        comparison: SharedComparison,
        api: &Api,
        policy: Option<PolicySource>,
        clock: Clock,
    ) -> Self {
        let api = api.with_pdb_inputs();
        let (sender, budgets) = mpsc::channel(64);
        let mut budget_watch = JoinSet::new();
        budget_watch.spawn(watch_budgets(api.clone(), sender));
        Self {
            watches: Watches::start(&api, policy),
            lists: Calls::default(),
            idle: Duration::ZERO,
            comparison,
            api,
            clock,
            budgets,
            budget_watch,
        }
    }

    /// Waits for something to happen, and takes it in. Cancelling the wait loses nothing.
    pub async fn turn(&mut self) -> Result<(), JoinError> {
        let clock = &mut self.clock;
        tokio::select! {
            input = self.watches.next() => self.comparison.lock().handle(input?, clock.now()),
            Some(input) = self.budgets.recv() => {
                self.comparison.lock().handle_budget(input, clock.moment());
            }
            Some(reply) = self.lists.next() => {
                let reply = reply?;
                log_reply(&reply);
                self.comparison.lock().finish(reply, clock.now());
            }
            Some(ended) = self.budget_watch.join_next() => ended?,
            () = sleep(self.idle) => {}
        }
        let mut comparison = self.comparison.lock();
        for input in self.watches.delivered() {
            comparison.handle(input, clock.now());
        }
        comparison.advance(clock.now());
        while let Some(list) = comparison.poll_list(clock.moment()) {
            self.lists.send(&self.api, list);
        }
        self.idle = comparison.next_wake().since(clock.moment()).min(HEARTBEAT_PERIOD);
        Ok(())
    }
}
