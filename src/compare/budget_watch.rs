//! Watches every `PodDisruptionBudget`, for a comparison.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{
    engine::dry_run::BudgetInput,
    k8s::{
        Api, ApiBudget,
        watch::{Listed, UpAndDown, WatchHealth, follow},
    },
    model::Budget,
};

/// Lists and watches the budgets for ever.
pub async fn watch_budgets(api: Api, inputs: mpsc::Sender<BudgetInput>) {
    let health = WatchHealth::new(
        "poddisruptionbudgets",
        inputs,
        Some(UpAndDown { up: BudgetInput::Connected, down: BudgetInput::Lost }),
    );
    follow::<ApiBudget>(api, health, Arc::default()).await;
}

impl Listed for ApiBudget {
    type Model = Budget;
    type Input = BudgetInput;

    fn model(self) -> Option<Budget> {
        Some(self.into_model())
    }

    fn listed(budgets: Vec<Budget>, _: bool) -> BudgetInput {
        BudgetInput::Listed(budgets)
    }

    fn changed(budget: Budget) -> BudgetInput {
        BudgetInput::Changed(budget)
    }

    fn deleted(budget: Budget) -> BudgetInput {
        BudgetInput::Deleted(budget)
    }
}
