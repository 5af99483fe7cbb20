//! Turns manifests into the pods that applying them would make.

mod passed_over;
mod pod_templates;
mod replicas;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use self::{
    passed_over::{PassedOver, is_custom},
    pod_templates::{IN_JOB_TEMPLATE, IN_SPEC, TemplatePlace},
    replicas::{ReplicaCounts, WorkloadManifest, selected_keys},
};
use super::{
    fields::{Metadata, built_in_kind, decoding, field},
    objects::{SnapshotBuilder, storage, template_at},
};
use crate::{
    forecast::{
        admission::validation::validate,
        fit::{FitWorkload, WorkloadPods},
        owner::{Owner, OwnerKind, REVISION_LABEL},
        snapshot::Snapshot,
    },
    model::PER_POD_LABELS,
};

/// Of claims, labels and selector requirements that are not shared among replicas.
const MAX_PER_POD_ITEMS: u64 = 1_000_000;

/// What some files would create.
pub struct Manifests {
    /// For objects that name none.
    namespace: String,
    written: Vec<WorkloadManifest>,
    pods: u64,
    /// Claims, classes and the like, which the workloads may refer to.
    context: SnapshotBuilder,
    /// What autoscalers keep workloads at or above.
    min_replicas: HashMap<(Arc<str>, Owner), u32>,
    passed_over: PassedOver,
}

impl Manifests {
    pub fn new(namespace: String) -> Self {
        let (written, pods, context, min_replicas, passed_over) = Default::default();
        Self { namespace, written, pods, context, min_replicas, passed_over }
    }

    /// Takes one object. Kinds that have no bearing on a pod are passed over.
    pub fn add(&mut self, kind: &str, object: Value) -> Result<(), String> {
        self.passed_over.check_version(kind, &object);
        match built_in_kind(kind, &object)?.map(|it| (it, OwnerKind::built_in(it))) {
            Some(("Pod", _)) => decoding(kind, object, |it| {
                self.add_workload(OwnerKind::Pod, OwnerKind::Pod, it, None)
            })?,
            Some((kind, _)) if SnapshotBuilder::is_context(kind) => {
                self.context
                    .add_in(&self.namespace, kind, object)
                    .unwrap_or_else(|it| self.passed_over.add_fault(it));
            }
            Some((_, OwnerKind::Node)) => {}
            None | Some((_, OwnerKind::Other(_))) => self.add_other(kind, object),
            Some((_, own)) => {
                let place = if own == OwnerKind::CronJob { IN_JOB_TEMPLATE } else { IN_SPEC };
                decoding(kind, object, |it| self.add_workload(own.clone(), own, it, Some(place)))?;
            }
        }
        self.written.last().map_or(Ok(()), |it| it.check_total(self.pods))
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let is_guessed = |it: &&WorkloadManifest| {
            matches!(it.like, OwnerKind::Other(_))
                && it.counts.replicas.or(it.counts.parallelism).is_none()
        };
        let guessed = self.written.iter().filter(is_guessed).map(|it| {
            format!(
                "{} does not say how many pods it has, so it keeps those that it has, or gets one",
                it.owner
            )
        });
        let nested = self.written.iter().filter(|it| it.part == Some(0)).map(|it| {
            format!("the pods of {} are reckoned from the templates and counts inside it", it.owner)
        });
        self.passed_over.warnings().chain(guessed).chain(nested)
    }

    /// Whether the cluster's objects of this further kind can bear on them.
    pub fn need(&self, kind: &str) -> bool {
        self.written.iter().any(|it| {
            let keeps_count =
                it.counts.replicas.is_none() && it.owner.kind == OwnerKind::built_in(kind);
            keeps_count || storage::KINDS.contains(&kind) && !it.template.claims.is_empty()
        })
    }

    /// The cluster with what else the manifests bring, and the workloads in their order.
    pub fn finish(
        mut self,
        cluster: SnapshotBuilder,
    ) -> Result<(Snapshot, Vec<FitWorkload>), String> {
        let (snapshot, rules) = cluster.finish_with(self.context);
        let mut running: HashMap<_, u32> = HashMap::new();
        let mut selected = BTreeSet::from([REVISION_LABEL.to_owned()]);
        for record in snapshot.pods.iter().chain(&snapshot.pending) {
            *running
                .entry((record.pod.namespace.clone(), snapshot.top_owner(record)))
                .or_default() += u32::from(record.is_active());
            selected.extend(selected_keys(&record.present).cloned());
        }
        let mut pods = 0;
        for written in &mut self.written {
            let WorkloadManifest { namespace, owner, counts, template, .. } = written;
            template.admit(namespace, &rules);
            let key = (namespace.clone(), owner.clone());
            let least = self.min_replicas.get(&key).copied();
            // A chart leaves the count to an autoscaler, and applying it does not change that.
            let live = || {
                snapshot
                    .owner(namespace, owner)
                    .and_then(|it| it.replicas)
                    .or(running.get(&key).copied().filter(|&it| it > 0))
            };
            counts.replicas = match counts.replicas.or_else(live) {
                // That turns an autoscaler off.
                Some(0) => Some(0),
                replicas => replicas.max(least),
            };
            pods += written.size();
            written.check_total(pods)?;
            // With every label that it can have, `matchLabelKeys` shows in its selectors.
            let labels =
                written.labels("").iter().chain(PER_POD_LABELS.map(|it| (it, ""))).collect();
            selected.extend(selected_keys(&written.pod(labels)).cloned());
        }
        let (mut workloads, mut items) = (Vec::<FitWorkload>::new(), 0);
        for (number, it) in self.written.iter().enumerate() {
            items += it.size() * it.per_pod_items(&selected) as u64;
            if items > MAX_PER_POD_ITEMS {
                return Err(format!(
                    "{}: with it, the pods exceed the limit of {MAX_PER_POD_ITEMS} claims, labels and selector requirements of their own",
                    it.owner
                ));
            }
            // A value that no label can have stands for the hash or the UID that is yet to be made.
            match (it.pods(&format!("<{number}>"), &selected), workloads.last_mut()) {
                (
                    WorkloadPods::Named(more),
                    Some(FitWorkload { pods: WorkloadPods::Named(pods), .. }),
                ) if it.part > Some(0) => {
                    pods.extend(more);
                }
                (pods, _) => workloads.push(FitWorkload {
                    namespace: it.namespace.clone(),
                    owner: it.owner.clone(),
                    pods,
                }),
            }
        }
        Ok((snapshot, workloads))
    }

    /// Its fields may mean something else than they seem to, which is no fault of the file.
    fn add_other(&mut self, kind: &str, object: Value) {
        let own = OwnerKind::Other(kind.to_owned());
        if kind == "HorizontalPodAutoscaler" {
            return self.add_autoscaler(&object);
        } else if pod_templates::is_pattern(kind) && is_custom(&object) {
            return self.passed_over.add_custom(kind, &object);
        } else if let Some(place) = pod_templates::usual_place(&object) {
            let like = if place.parent.contains("job") {
                OwnerKind::Job
            } else {
                OwnerKind::built_in(kind)
            };
            let added = decoding(kind, object, |it| self.add_workload(own, like, it, Some(place)));
            return added.unwrap_or_else(|it| self.passed_over.add_fault(it));
        }
        let (parts, first) = (pod_templates::parts(&object), self.written.len());
        if parts.is_empty() && is_custom(&object) {
            self.passed_over.add_custom(kind, &object);
        }
        for part in parts {
            decoding(kind, part, |it| {
                self.add_workload(own.clone(), own.clone(), it, Some(IN_SPEC))
            })
            .unwrap_or_else(|it| self.passed_over.add_fault(it));
        }
        for (index, written) in self.written[first..].iter_mut().enumerate() {
            written.part = Some(index);
        }
    }

    fn add_autoscaler(&mut self, object: &Value) {
        let (spec, target) = (&object["spec"], &object["spec"]["scaleTargetRef"]);
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        let owner = target["kind"].as_str().zip(target["name"].as_str());
        let owner = owner
            .map(|(kind, name)| Owner { kind: OwnerKind::built_in(kind), name: name.to_owned() });
        let least = spec["minReplicas"].as_u64().and_then(|it| it.try_into().ok());
        self.min_replicas
            .extend(owner.map(|it| (namespace.into(), it)).zip(least.filter(|&it| it > 0)));
    }

    /// `place` is `None` if the object is a pod.
    fn add_workload(
        &mut self,
        kind: OwnerKind,
        like: OwnerKind,
        object: &Value,
        place: Option<TemplatePlace>,
    ) -> Result<(), String> {
        let path = place
            .map(|TemplatePlace { parent, key }| format!("{parent}.{key}."))
            .unwrap_or_default();
        let (metadata, mut counts): (Metadata, ReplicaCounts) =
            (field(object, "metadata")?, field(object, place.map_or("spec", |it| it.parent))?);
        let template = template_at(object, &path)?;
        let (namespace, name) =
            (metadata.namespace_or(&self.namespace).into(), metadata.name()?.to_owned());
        validate(&template.spec).map_err(|cause| format!("{path}spec.{cause}"))?;
        if (object["spec"]["suspend"] == true || counts.suspend == true)
            && matches!(like, OwnerKind::Job | OwnerKind::CronJob | OwnerKind::Other(_))
        {
            (counts.replicas, counts.parallelism) = (Some(0), Some(0));
        }
        let written = WorkloadManifest {
            namespace,
            owner: Owner { kind, name },
            like,
            counts,
            template,
            part: None,
        };
        self.pods += written.size();
        self.written.push(written);
        Ok(())
    }
}
