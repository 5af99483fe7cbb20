//! Watches every `PodDisruptionBudget`, for a comparison.

use std::pin::pin;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::mpsc;
use tracing::warn;

use super::{errors::watcher_error, link::WATCH_SECONDS};
use crate::{
    cluster::{Api, ApiBudget},
    engine::{Backoff, Failure},
    logging::Complaints,
    shadow::BudgetInput,
};

const RESOURCE: &str = "poddisruptionbudgets";

/// Lists and watches the budgets until nobody listens.
pub async fn watch_budgets(api: Api, inputs: mpsc::Sender<BudgetInput>) {
    let client = api.watch_client(RESOURCE, || {});
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let mut events = pin!(watcher(kube::Api::<ApiBudget>::all(client), config));
    let (mut backoff, mut complaints) = (Backoff::new(fastrand::u64(..)), Complaints::default());
    let (mut listed, mut failures) = (Vec::new(), 0_u32);
    while let Some(event) = events.next().await {
        let input = match event {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(budget)) => {
                listed.push(budget.into_model());
                continue;
            }
            Ok(Event::InitDone) => BudgetInput::Listed(std::mem::take(&mut listed)),
            Ok(Event::Apply(budget)) => BudgetInput::Changed(budget.into_model()),
            Ok(Event::Delete(budget)) => BudgetInput::Deleted(budget.into_model()),
            Err(error) => {
                let failure = Failure::from(watcher_error(RESOURCE, error));
                if complaints.allow() {
                    warn!(cause = failure.cause(), "cannot follow the budgets; will retry");
                }
                failures = failures.saturating_add(1);
                tokio::time::sleep(backoff.after(failures, failure.retry_after())).await;
                continue;
            }
        };
        failures = 0;
        if inputs.send(input).await.is_err() {
            return;
        }
    }
}
