//! Amounts of resources by name, as requests, limits and capacities are written.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::quantity::Quantity;
use crate::forecast::scheduler::Resources;

/// Amounts by the name of the resource.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct Amounts(pub BTreeMap<String, Quantity>);

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceRequirements {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl Amounts {
    fn combine(&mut self, other: &Self, how: fn(Quantity, Quantity) -> Quantity) {
        for (name, &amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = how(*own, amount);
        }
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    /// Adds those that it does not have.
    pub fn default_to(&mut self, other: &Self) {
        for (name, &amount) in &other.0 {
            self.0.entry(name.clone()).or_insert(amount);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::plus);
    }

    pub fn storage_bytes(&self) -> i64 {
        self.0.get("storage").map_or(0, |it| it.whole())
    }

    pub fn into_resources(mut self) -> Resources {
        Resources {
            cpu: self.0.remove("cpu").unwrap_or_default().thousandths(),
            memory: self.0.remove("memory").unwrap_or_default().whole(),
            others: self.0.into_iter().map(|(name, amount)| (name, amount.whole())).collect(),
        }
    }
}

impl ResourceRequirements {
    /// A limit with no request is the request too.
    pub fn defaulted(&self) -> Amounts {
        Amounts(self.limits.0.clone().into_iter().chain(self.requests.0.clone()).collect())
    }
}
