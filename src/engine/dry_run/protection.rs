//! How the Eviction API applies budgets. Only forecasts need this: `run` asks the API itself.

use crate::model::{Budget, PdbInputs};

/// What stands between a pod and its eviction.
#[derive(Clone, Copy, Debug)]
pub enum Protection<'a> {
    None,
    /// The eviction needs one of this budget's allowed disruptions.
    Budget(&'a Budget),
    /// These two budgets select it, so every eviction is refused.
    Ambiguous(&'a Budget, &'a Budget),
}

/// The protection of a pod, given the budgets of its namespace.
pub fn protection<'a>(
    pod: &PdbInputs,
    budgets: impl Iterator<Item = &'a Budget>,
) -> Protection<'a> {
    let selects =
        |budget: &&Budget| budget.selector.as_ref().is_some_and(|it| it.matches(&pod.labels));
    let mut selecting = budgets.filter(selects);
    match (selecting.next(), selecting.next()) {
        _ if !pod.running => Protection::None,
        (Some(first), Some(second)) => Protection::Ambiguous(first, second),
        (Some(budget), None) if pod.ready || !budget.lets_unready_go => Protection::Budget(budget),
        _ => Protection::None,
    }
}
