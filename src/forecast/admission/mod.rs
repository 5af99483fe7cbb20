//! How the API server changes or refuses a new pod.

pub mod limit_range;
pub mod quota;
pub mod template;
pub mod validation;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;

use self::{limit_range::LimitRange, quota::ClaimLimit};
use super::{
    pod_spec::PodSpec,
    scheduler::{Admission, PodRequirements},
};

/// Every cluster has it, so where it was read, all were.
const SYSTEM_CLASS: &str = "system-node-critical";

#[derive(Default)]
pub struct AdmissionRules {
    classes: HashMap<String, PriorityClass>,
    /// Those of them that were read, and not just seen in a pod.
    read_classes: HashSet<String>,
    terminating_namespaces: HashSet<String>,
    /// By namespace and name.
    limit_ranges: HashMap<String, BTreeMap<String, LimitRange>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    value: i32,
    global_default: bool,
    preemption_policy: String,
}

impl AdmissionRules {
    pub fn add_priority_class(&mut self, name: &str, class: PriorityClass) {
        self.classes.insert(name.to_owned(), class);
        self.read_classes.insert(name.to_owned());
    }

    pub fn add_limit_range(&mut self, namespace: &str, name: &str, range: LimitRange) {
        self.limit_ranges.entry(namespace.to_owned()).or_default().insert(name.to_owned(), range);
    }

    pub fn add_terminating_namespace(&mut self, name: &str) {
        self.terminating_namespaces.insert(name.to_owned());
    }

    /// A pod that has been admitted shows its class, which a snapshot need not have.
    pub fn learn_from(&mut self, spec: &PodSpec) {
        if let Some((class, value)) =
            spec.priority_class().filter(|it| !self.classes.contains_key(it.0))
        {
            let preemption_policy = spec.preemption_policy.clone();
            self.classes.insert(
                class.to_owned(),
                PriorityClass { value, global_default: false, preemption_policy },
            );
        }
    }

    /// Each of `applied` takes the place of one with its name.
    pub fn apply(&mut self, applied: Self) {
        self.classes.extend(applied.classes);
        self.read_classes.extend(applied.read_classes);
        for (namespace, ranges) in applied.limit_ranges {
            self.limit_ranges.entry(namespace).or_default().extend(ranges);
        }
    }

    /// By namespace.
    pub fn claim_limits(&self) -> HashMap<String, Vec<ClaimLimit>> {
        let limits = |ranges: &BTreeMap<String, LimitRange>| {
            let limits = ranges.iter().flat_map(|(name, range)| {
                range.claim_sizes().map(|bytes| ClaimLimit { range: name.clone(), bytes })
            });
            limits.collect()
        };
        self.limit_ranges.iter().map(|(namespace, it)| (namespace.clone(), limits(it))).collect()
    }

    /// Writes the defaults into a new pod. Returns why it is refused, if it is.
    pub fn admit(&self, namespace: &str, spec: &mut PodSpec) -> Option<String> {
        self.prioritize(spec);
        let class = spec
            .priority_class_name
            .as_ref()
            .filter(|it| !it.is_empty() && self.read_classes.contains(SYSTEM_CLASS));
        if self.terminating_namespaces.contains(namespace) {
            return Some(format!("the namespace {namespace} is being deleted"));
        } else if let Some(class) = class.filter(|&it| !self.read_classes.contains(it)) {
            return Some(format!("there is no PriorityClass {class}"));
        }
        let ranges = self.limit_ranges.get(namespace)?;
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            for range in ranges.values() {
                range.fill_in(&mut container.resources);
            }
        }
        ranges.iter().find_map(|(name, it)| {
            Some(format!("under the LimitRange {name}, {}", it.refusal(spec)?))
        })
    }

    /// The `requirements` of a running pod with this `spec`, were it created anew. The rules may be newer
    /// than the pod.
    pub fn admit_again(
        &self,
        namespace: &str,
        spec: &PodSpec,
        requirements: &Arc<PodRequirements>,
    ) -> Arc<PodRequirements> {
        let mut spec = spec.for_admission();
        let refusal = self.admit(namespace, &mut spec);
        let (requests, non_zero) = spec.requests(|it| it.resources.defaulted());
        let admission = Admission { refusal, ..spec.admission() };
        let new = PodRequirements {
            requests,
            non_zero,
            admission,
            ..PodRequirements::clone(requirements)
        };
        if new == **requirements { requirements.clone() } else { Arc::new(new) }
    }

    fn prioritize(&self, spec: &mut PodSpec) {
        let class = match spec.priority_class_name.as_deref() {
            None | Some("") => self
                .classes
                .iter()
                .filter(|(_, it)| it.global_default)
                .min_by_key(|(_, it)| it.value),
            Some(name) => self.classes.get_key_value(name),
        };
        if let Some((name, class)) = class.filter(|_| spec.priority.is_none()) {
            (spec.priority_class_name, spec.priority) = (Some(name.clone()), Some(class.value));
            if spec.preemption_policy.is_empty() {
                spec.preemption_policy.clone_from(&class.preemption_policy);
            }
        }
    }
}
