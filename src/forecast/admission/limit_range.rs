//! What a `LimitRange` writes into a new pod, and what it refuses.

use std::ops::RangeInclusive;

use serde::Deserialize;

use crate::forecast::pod_spec::{
    PodSpec,
    amounts::{Amounts, ResourceRequirements},
    quantity::Quantity,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    limits: Vec<Limit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    min: Amounts,
    max: Amounts,
    default: Amounts,
    default_request: Amounts,
    #[serde(rename = "maxLimitRequestRatio")]
    max_ratio: Amounts,
}

impl LimitRange {
    /// A container's own limit is its request before any default is.
    pub fn fill_in(&self, resources: &mut ResourceRequirements) {
        resources.requests = resources.defaulted();
        for limit in self.of_type("Container") {
            // The API server gives the range's own fields their defaults in this order.
            for limits in [&limit.default, &limit.max] {
                resources.limits.default_to(limits);
            }
            for requests in [&limit.default_request, &limit.default, &limit.max, &limit.min] {
                resources.requests.default_to(requests);
            }
        }
    }

    /// Why it refuses a pod that has its defaults.
    pub fn refusal(&self, spec: &PodSpec) -> Option<String> {
        let of_containers = spec.all_containers().find_map(|container| {
            let ResourceRequirements { requests, limits } = &container.resources;
            let above = requests
                .0
                .iter()
                .find(|(name, request)| limits.0.get(*name).is_some_and(|it| it < request));
            let above =
                above.map(|(name, _)| format!("a container's {name} request is above its limit"));
            above.or_else(|| self.of_type("Container").find_map(|it| it.refusal(requests, limits)))
        });
        of_containers.or_else(|| {
            let mut requests = spec.resources.requests.clone();
            requests.default_to(&spec.of_containers(|it| it.resources.defaulted()));
            self.of_type("Pod").find_map(|it| it.refusal(&requests, &spec.limits()))
        })
    }

    /// How many bytes a claim may ask for, by each of its limits.
    pub fn claim_sizes(&self) -> impl Iterator<Item = RangeInclusive<i64>> {
        let bytes = |it: &Amounts| it.0.get("storage").map(|it| it.whole());
        self.of_type("PersistentVolumeClaim")
            .map(move |it| bytes(&it.min).unwrap_or(0)..=bytes(&it.max).unwrap_or(i64::MAX))
    }

    fn of_type(&self, kind: &str) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter(move |it| it.r#type == kind)
    }
}

impl Limit {
    fn refusal(&self, requests: &Amounts, limits: &Amounts) -> Option<String> {
        type Keeps = fn(Option<Quantity>, Option<Quantity>, Quantity) -> bool;
        let bounds: [(&str, &Amounts, Keeps); 3] = [
            ("minimum", &self.min, |request, _, min| request >= Some(min)),
            ("maximum", &self.max, |request, limit, max| {
                limit.is_some() && request.max(limit) <= Some(max)
            }),
            ("ratio of limit to request", &self.max_ratio, |request, limit, ratio| {
                let [request, limit, ratio] = [request, limit, Some(ratio)]
                    .map(|it| i128::from(it.unwrap_or_default().thousandths()));
                request > 0 && limit > 0 && limit * 1000 <= request * ratio
            }),
        ];
        bounds.into_iter().find_map(|(what, amounts, keeps)| {
            let mut amounts = amounts.0.iter();
            let (name, _) = amounts.find(|&(name, &bound)| {
                !keeps(requests.0.get(name).copied(), limits.0.get(name).copied(), bound)
            })?;
            Some(format!("its {name} breaks the {what} for a {}", self.r#type))
        })
    }
}
