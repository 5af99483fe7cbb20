//! A pod template, and the pod that its controller and admission make of it.

use std::{collections::HashMap, sync::Arc};

use super::AdmissionRules;
use crate::{
    forecast::{
        owner::{OwnerKind, daemon_set},
        pod_spec::{
            Container, PodSpec, amounts::ResourceRequirements, claim_template::ClaimTemplate,
        },
        scheduler::{ClaimUse, PodInfo, Unmodelled},
    },
    model::{Defaults, Effect, Labels, Toleration},
};

pub struct PodTemplate {
    pub labels: Labels,
    pub spec: PodSpec,
    pub claims: Arc<[ClaimUse]>,
    /// What its `RuntimeClass` adds is in the spec.
    has_runtime: bool,
    /// Those of each container of a pod that was made from it, by name.
    seen_resources: HashMap<String, ResourceRequirements>,
    refusal: Option<String>,
}

impl PodTemplate {
    /// `claim_templates` are those of a `StatefulSet`.
    pub fn new(labels: Labels, spec: PodSpec, claim_templates: &[ClaimTemplate]) -> Self {
        Self {
            labels,
            claims: spec.claims(claim_templates),
            // A pod that has the class's overhead has been through admission, and has the rest of it too.
            has_runtime: spec.runtime_class_name.is_empty() || !spec.overhead.0.is_empty(),
            seen_resources: HashMap::new(),
            refusal: None,
            spec,
        }
    }

    /// Takes from one of its owner's pods what admission will add again: sidecars and the like. If the pod
    /// `is_current`, it was made from this very template, so any rule that only it has came from there too.
    pub fn learn_from(&mut self, pod: PodSpec, is_current: bool) {
        let spec = &mut self.spec;
        if is_current {
            self.seen_resources =
                pod.all_containers().map(|it| (it.name.clone(), it.resources.clone())).collect();
            (spec.scheduler_name, spec.resource_claims) = (pod.scheduler_name, pod.resource_claims);
        }
        let has_same_runtime =
            !self.has_runtime && spec.runtime_class_name == pod.runtime_class_name;
        let (written, (requests, _)) =
            (spec.tolerations(), spec.requests(|it| it.resources.defaulted()));
        for wire in pod.tolerations {
            // Those that people add to a running pod are for `NoExecute`.
            let it = Toleration::from(wire.clone());
            let is_added = is_current || has_same_runtime || requests.others.contains_key(&it.key);
            if is_added && it.effect != Some(Effect::NoExecute) && !written.contains(&it) {
                spec.tolerations.push(wire);
            }
        }
        if is_current || has_same_runtime {
            spec.node_selector = pod
                .node_selector
                .into_iter()
                .chain(std::mem::take(&mut spec.node_selector))
                .collect();
        }
        if has_same_runtime {
            (spec.overhead, self.has_runtime) = (pod.overhead, true);
        }
        if is_current && spec.affinity.is_empty() {
            spec.affinity = pod.affinity;
        }
        if is_current && spec.topology_spread_constraints.is_empty() {
            spec.topology_spread_constraints = pod.topology_spread_constraints;
        }
        let has = |all: &[Container], one: &Container| all.iter().any(|it| it.name == one.name);
        if spec.containers.iter().all(|it| has(&pod.containers, it)) {
            for (own, all) in [
                (&mut spec.containers, pod.containers),
                (&mut spec.init_containers, pod.init_containers),
            ] {
                let injected: Vec<_> = all.into_iter().filter(|it| !has(own, it)).collect();
                own.extend(injected);
            }
        }
        if spec.priority.is_none()
            && (is_current || spec.priority_class_name == pod.priority_class_name)
        {
            (spec.priority, spec.priority_class_name, spec.preemption_policy) =
                (pod.priority, pod.priority_class_name, pod.preemption_policy);
        }
    }

    /// An autoscaler has set the resources of the pod that it learnt from, and will again.
    pub fn take_seen_resources(&mut self) {
        self.with_seen_resources(|own, seen| *own = seen.clone());
    }

    /// A resource that only the pod has is from a webhook, or from a `LimitRange` that was not read.
    pub fn admit(&mut self, namespace: &str, rules: &AdmissionRules) {
        self.refusal = rules.admit(namespace, &mut self.spec);
        self.with_seen_resources(|own, seen| {
            own.requests = own.defaulted();
            own.requests.default_to(&seen.requests);
            own.limits.default_to(&seen.limits);
        });
    }

    fn with_seen_resources(&mut self, merge: fn(&mut ResourceRequirements, &ResourceRequirements)) {
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers) {
            if let Some(seen) = self.seen_resources.get(&container.name) {
                merge(&mut container.resources, seen);
            }
        }
    }

    /// A pod with these labels, of an owner of this kind. Its claims are yet to be named for it.
    pub fn pod(&self, kind: &OwnerKind, namespace: &Arc<str>, labels: Labels) -> PodInfo {
        let spec = &self.spec;
        let mut requirements = spec.requirements(namespace, &labels, kind.is_spread_by_default());
        let mut tolerations = spec.tolerations();
        if *kind == OwnerKind::DaemonSet {
            daemon_set::add_tolerations(&mut tolerations, spec.host_network);
        }
        Arc::make_mut(&mut requirements.node_rules).tolerations =
            Defaults::STOCK.apply(&tolerations).into();
        requirements.node_name = Some(spec.node_name.clone()).filter(|it| !it.is_empty());
        requirements.admission.refusal.clone_from(&self.refusal);
        if !self.has_runtime {
            requirements.unmodelled.push(Unmodelled::RuntimeClass(spec.runtime_class_name.clone()));
        }
        PodInfo {
            namespace: namespace.clone(),
            labels: labels.into(),
            requirements: requirements.into(),
            claims: self.claims.clone(),
        }
    }
}
