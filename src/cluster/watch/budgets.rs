//! Watches every `PodDisruptionBudget`, for a comparison.

use std::pin::pin;

use futures::StreamExt;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::mpsc;
use tracing::warn;

use super::{errors::watcher_error, link::WATCH_SECONDS};
use crate::{
    cluster::Api,
    engine::{Backoff, Failure},
    logging::Complaints,
    model::Budget,
    shadow::BudgetInput,
};

const RESOURCE: &str = "poddisruptionbudgets";

/// Lists and watches the budgets until nobody listens.
pub async fn watch_budgets(api: Api, inputs: mpsc::Sender<BudgetInput>) {
    let client = api.watch_client(RESOURCE, || {});
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let mut events = pin!(watcher(kube::Api::<PodDisruptionBudget>::all(client), config));
    let (mut backoff, mut complaints) = (Backoff::new(fastrand::u64(..)), Complaints::default());
    let (mut listed, mut failures) = (Vec::new(), 0_u32);
    while let Some(event) = events.next().await {
        let input = match event {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(budget)) => {
                listed.push(decode(budget));
                continue;
            }
            Ok(Event::InitDone) => BudgetInput::Listed(std::mem::take(&mut listed)),
            Ok(Event::Apply(budget)) => BudgetInput::Changed(decode(budget)),
            Ok(Event::Delete(budget)) => BudgetInput::Deleted(decode(budget)),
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

fn decode(budget: PodDisruptionBudget) -> Budget {
    let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
    let observed = status.observed_generation >= budget.metadata.generation;
    let (healthy, desired) = (status.current_healthy, status.desired_healthy);
    Budget {
        namespace: budget.metadata.namespace.unwrap_or_default(),
        name: budget.metadata.name.unwrap_or_default().into(),
        selector: spec.selector.and_then(|it| it.try_into().ok()),
        allowed: status.disruptions_allowed.try_into().ok().filter(|_| observed).unwrap_or(0),
        lets_unready_go: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
            || (desired > 0 && healthy >= desired),
    }
}
