//! Stands in for the Eviction API's check of budgets.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::domain::{
    engine::Refusal,
    model::{Budget, Moment, Pod},
    rules::{Protection, protection},
};

/// The built-in controller's deletion of a pod lowers its budget's allowance, often before the
/// shadow's turn has come. So the most that a budget allowed over this long is what counts, less
/// the shadow's own evictions in that time.
const MEMORY: Duration = Duration::from_secs(2);

/// News from the watch on budgets.
#[derive(Clone, Debug)]
pub enum BudgetInput {
    Connected,
    /// The watch is down, so the budgets may be stale.
    Lost,
    Listed(Vec<Budget>),
    Changed(Budget),
    Deleted(Budget),
}

/// The budgets of each namespace.
#[derive(Default)]
pub struct Budgets {
    namespaces: BTreeMap<String, BTreeMap<Arc<str>, Account>>,
    listed: bool,
    lost: bool,
}

struct Account {
    budget: Budget,
    /// Earlier allowances, each with the moment at which it ended.
    earlier: VecDeque<(Moment, u32)>,
    evictions: VecDeque<Moment>,
}

impl Budgets {
    pub fn is_current(&self) -> bool {
        self.listed && !self.lost
    }

    pub fn handle(&mut self, input: BudgetInput, now: Moment) {
        match input {
            BudgetInput::Connected => self.lost = false,
            BudgetInput::Lost => self.lost = true,
            BudgetInput::Listed(budgets) => {
                self.namespaces.clear();
                self.listed = true;
                for budget in budgets {
                    self.put(budget, now);
                }
            }
            BudgetInput::Changed(budget) => self.put(budget, now),
            BudgetInput::Deleted(budget) => {
                let accounts = self.namespaces.entry(budget.namespace.clone()).or_default();
                accounts.remove(&budget.name);
                if accounts.is_empty() {
                    self.namespaces.remove(&budget.namespace);
                }
            }
        }
    }

    /// Evicts `pod` on paper, unless the API server would refuse.
    pub fn evict(&mut self, pod: &Pod, now: Moment) -> Result<(), Refusal> {
        let (Some(accounts), Some(pdb_inputs)) =
            (self.namespaces.get_mut(&*pod.namespace), &pod.pdb_inputs)
        else {
            return Ok(());
        };
        let name = match protection(pdb_inputs, accounts.values().map(|it| &it.budget)) {
            Protection::None => return Ok(()),
            Protection::Ambiguous(..) => {
                return Err(Refusal::Other("two budgets select the pod".into()));
            }
            Protection::Budget(budget) => budget.name.clone(),
        };
        if accounts.get_mut(&name).is_some_and(|account| account.spend(now)) {
            Ok(())
        } else {
            Err(Refusal::Budget(name))
        }
    }

    fn put(&mut self, budget: Budget, now: Moment) {
        let accounts = self.namespaces.entry(budget.namespace.clone()).or_default();
        if let Some(account) = accounts.get_mut(&budget.name) {
            account.forget_old(now);
            account.earlier.push_back((now, account.budget.allowed));
            account.budget = budget;
        } else {
            let (earlier, evictions) = Default::default();
            accounts.insert(budget.name.clone(), Account { budget, earlier, evictions });
        }
    }
}

impl Account {
    fn spend(&mut self, now: Moment) -> bool {
        self.forget_old(now);
        let allowed = self.earlier.iter().map(|it| it.1).fold(self.budget.allowed, u32::max);
        let can = self.evictions.len() < allowed as usize;
        self.evictions.extend(can.then_some(now));
        can
    }

    fn forget_old(&mut self, now: Moment) {
        self.earlier.retain(|&(ended, _)| now.since(ended) <= MEMORY);
        self.evictions.retain(|&at| now.since(at) <= MEMORY);
    }
}
