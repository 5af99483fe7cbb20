//! What a pod requests in all, from its containers, its own resources and its overhead.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    pod_spec::{Container, PodSpec},
    quantity::Quantity,
};
use crate::forecast::scheduler::{NonZeroRequests, Resources};

/// What a container that requests neither is taken to use, in the score for free room.
const NON_ZERO_DEFAULTS: [(&str, Quantity); 2] =
    [("cpu", Quantity::of(0, 100)), ("memory", Quantity::of(200 << 20, 0))];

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

    fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::plus);
    }

    fn cpu_and_memory(self) -> [i64; 2] {
        let Resources { cpu, memory, .. } = self.into_resources();
        [cpu, memory]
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

impl PodSpec {
    /// What the pod requests, given what each container does.
    pub fn requests(
        &self,
        requested: impl Fn(&Container) -> Amounts,
    ) -> (Resources, NonZeroRequests) {
        let filled = |is_filled: &dyn Fn(&str) -> bool| {
            self.of_containers(|container| {
                let mut amounts = requested(container);
                for (resource, amount) in NON_ZERO_DEFAULTS.into_iter().filter(|it| is_filled(it.0))
                {
                    amounts.0.entry(resource.to_owned()).or_insert(amount);
                }
                amounts
            })
        };
        let total = |of_containers: &Amounts, own: &Amounts| {
            let mut total = of_containers.clone();
            total.0.extend(own.0.clone());
            total.add(&self.overhead);
            total
        };
        let bare = self.of_containers(&requested);
        let own = self.of_pod(&bare);
        let requests = total(&bare, &own);
        let new = total(&filled(&|_| true), &Amounts::default()).cpu_and_memory();
        // With pod-level requests, only a resource that is requested nowhere is filled in.
        let placed = || total(&filled(&|it| !requests.0.contains_key(it)), &own).cpu_and_memory();
        let non_zero =
            NonZeroRequests { placed: if own.0.is_empty() { new } else { placed() }, new };
        (requests.into_resources(), non_zero)
    }

    /// Its limits in all. The overhead counts only for a resource that is limited.
    pub fn limits(&self) -> Amounts {
        let mut limits = self.of_containers(|it| it.resources.limits.clone());
        limits.0.extend(self.resources.limits.0.clone());
        for (name, limit) in &mut limits.0 {
            *limit = limit.plus(self.overhead.0.get(name).copied().unwrap_or_default());
        }
        limits
    }

    /// What a quota on CPU or memory would miss. Pod-level resources make up for any.
    pub fn unspecified(&self) -> Vec<&'static str> {
        let is_lacking = |name: &&str| {
            let (side, resource) = name.split_once('.').unwrap_or_default();
            self.containers_in_order().any(|(Container { resources, .. }, _)| {
                let has = |it: &Amounts| it.0.contains_key(resource);
                !(has(&resources.limits) || side == "requests" && has(&resources.requests))
            })
        };
        let is_pod_level =
            !(self.resources.requests.0.is_empty() && self.resources.limits.0.is_empty());
        ["requests.cpu", "requests.memory", "limits.cpu", "limits.memory"]
            .into_iter()
            .filter(|it| !is_pod_level && is_lacking(it))
            .collect()
    }

    /// The most that is needed at any one time. A sidecar runs on from its turn among the init
    /// containers.
    pub fn of_containers(&self, needs: impl Fn(&Container) -> Amounts) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for (container, stays) in self.containers_in_order() {
            let mut amounts = needs(container);
            amounts.add(&running);
            peak.raise_to(&amounts);
            if stays {
                running = amounts;
            }
        }
        peak
    }

    /// The pod-level requests. Where it has limits, the API server defaults them from the
    /// containers' requests and else from those limits; huge pages come from the limit first.
    fn of_pod(&self, of_containers: &Amounts) -> Amounts {
        let mut own = self.resources.limits.clone();
        if !own.0.is_empty() {
            let requested =
                NON_ZERO_DEFAULTS.iter().filter_map(|it| of_containers.0.get_key_value(it.0));
            own.0.extend(requested.map(|(name, &amount)| (name.clone(), amount)));
        }
        own.0.extend(self.resources.requests.0.clone());
        own
    }
}
