//! What a pod requests in all, from its containers, its own resources and its overhead.

use super::{Container, Lifetime, PodSpec, amounts::Amounts, quantity::Quantity};
use crate::forecast::scheduler::{NonZeroRequests, Resources};

/// What a container that requests neither is taken to use, in the score for free room.
const NON_ZERO_DEFAULTS: [(&str, Quantity); 2] =
    [("cpu", Quantity::of(0, 100)), ("memory", Quantity::of(200 << 20, 0))];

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
        let new = total(&filled(&|_| true), &Amounts::default()).into_resources().cpu_and_memory();
        // With pod-level requests, only a resource that is requested nowhere is filled in.
        let placed = || {
            total(&filled(&|it| !requests.0.contains_key(it)), &own)
                .into_resources()
                .cpu_and_memory()
        };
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
            self.all_containers().any(|Container { resources, .. }| {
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
        for (container, lifetime) in self.lifetimes() {
            let mut amounts = needs(container);
            amounts.add(&running);
            peak.raise_to(&amounts);
            if lifetime == Lifetime::WholePod {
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
