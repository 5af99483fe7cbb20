//! A simulated Eviction API: its check of budgets.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{Protection, protection::protection};
use crate::{
    engine::Refusal,
    model::{Budget, Moment, Pod, SelectorIndex},
};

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

/// The budgets of each namespace, and the evictions that they have allowed.
pub struct EvictionApi {
    namespaces: HashMap<String, Accounts>,
    /// A budget allows the most that it did over this long, less the evictions in that time.
    memory: Duration,
    listed: bool,
    lost: bool,
}

#[derive(Default)]
struct Accounts {
    all: Vec<Account>,
    positions: HashMap<Arc<str>, usize>,
    /// Finds positions in `all`.
    index: SelectorIndex,
}

struct Account {
    budget: Budget,
    /// Earlier allowances, each with the moment at which it ended.
    earlier: VecDeque<(Moment, u32)>,
    evictions: VecDeque<Moment>,
}

impl EvictionApi {
    pub fn new(memory: Duration) -> Self {
        Self { namespaces: HashMap::new(), memory, listed: false, lost: false }
    }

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
                let mut accounts = self.namespaces.remove(&budget.namespace).unwrap_or_default();
                accounts.all.retain(|it| it.budget.name != budget.name);
                if !accounts.all.is_empty() {
                    accounts.reindex();
                    self.namespaces.insert(budget.namespace, accounts);
                }
            }
        }
    }

    /// What stands between `pod` and its eviction.
    pub fn protection(&self, pod: &Pod) -> Protection<'_> {
        let (Some(accounts), Some(inputs)) =
            (self.namespaces.get(&*pod.namespace), &pod.pdb_inputs)
        else {
            return Protection::None;
        };
        protection(inputs, accounts.index.find(&inputs.labels).map(|it| &accounts.all[it].budget))
    }

    /// Counts `pod` as evicted, unless the API server would refuse.
    pub fn evict(&mut self, pod: &Pod, now: Moment) -> Result<(), Refusal> {
        let name = match self.protection(pod) {
            Protection::None => return Ok(()),
            Protection::Ambiguous(..) => {
                return Err(Refusal::Other("two PDBs select the pod".into()));
            }
            Protection::Budget(budget) => budget.name.clone(),
        };
        let account = self.namespaces.get_mut(&*pod.namespace).and_then(|it| it.get(&name));
        if account.is_some_and(|account| account.spend(self.memory, now)) {
            Ok(())
        } else {
            Err(Refusal::Budget(name))
        }
    }

    /// Whether a budget would refuse a dry run of the eviction.
    pub fn would_refuse(&self, pod: &Pod) -> bool {
        let Protection::Budget(budget) = self.protection(pod) else {
            return false;
        };
        let accounts = &self.namespaces[&budget.namespace];
        !accounts.all[accounts.positions[&budget.name]].has_room()
    }

    /// Another pod like `pod` has become healthy. Returns the name of its budget, if that now has room.
    pub fn credit(&mut self, pod: &Pod) -> Option<Arc<str>> {
        let account = self.account_of(pod)?;
        match &mut account.budget {
            Budget { lacking: lacking @ 1.., .. } => *lacking -= 1,
            Budget { allowed, .. } => *allowed += 1,
        }
        account.has_room().then(|| account.budget.name.clone())
    }

    /// `pod` was deleted, whatever its budget allowed.
    pub fn debit(&mut self, pod: &Pod) {
        match self.account_of(pod).filter(|_| pod.ready) {
            Some(account) if account.has_room() => account.budget.allowed -= 1,
            Some(account) => account.budget.lacking += 1,
            None => {}
        }
    }

    fn account_of(&mut self, pod: &Pod) -> Option<&mut Account> {
        let Protection::Budget(budget) = self.protection(pod) else {
            return None;
        };
        let name = budget.name.clone();
        self.namespaces.get_mut(&*pod.namespace)?.get(&name)
    }

    fn put(&mut self, budget: Budget, now: Moment) {
        let accounts = self.namespaces.entry(budget.namespace.clone()).or_default();
        let Some(account) = accounts.get(&budget.name) else {
            let (earlier, evictions) = Default::default();
            return accounts.push(Account { budget, earlier, evictions });
        };
        account.forget_old(self.memory, now);
        let old = std::mem::replace(&mut account.budget, budget);
        account.earlier.push_back((now, old.allowed));
        if old.selector != account.budget.selector {
            accounts.reindex();
        }
    }
}

impl Accounts {
    fn get(&mut self, name: &str) -> Option<&mut Account> {
        self.all.get_mut(*self.positions.get(name)?)
    }

    fn push(&mut self, account: Account) {
        self.positions.insert(account.budget.name.clone(), self.all.len());
        self.index.insert(self.all.len(), account.budget.selector.as_ref());
        self.all.push(account);
    }

    fn reindex(&mut self) {
        for account in std::mem::take(self).all {
            self.push(account);
        }
    }
}

impl Account {
    fn spend(&mut self, memory: Duration, now: Moment) -> bool {
        self.forget_old(memory, now);
        let can = self.has_room();
        self.evictions.extend(can.then_some(now));
        can
    }

    fn has_room(&self) -> bool {
        let allowed = self.earlier.iter().map(|it| it.1).fold(self.budget.allowed, u32::max);
        self.evictions.len() < allowed as usize
    }

    fn forget_old(&mut self, memory: Duration, now: Moment) {
        while self.earlier.pop_front_if(|(ended, _)| now.since(*ended) > memory).is_some() {}
        while self.evictions.pop_front_if(|at| now.since(*at) > memory).is_some() {}
    }
}
