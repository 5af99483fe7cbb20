//! Turns manifests into the pods that applying them would make.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    fields::{Metadata, built_in_kind, decoding, field},
    owners::{Ordinals, REVISION_LABEL},
    passed_over::{PassedOver, is_custom},
    pod_spec::PodSpec,
    snapshot_builder::SnapshotBuilder,
    storage,
    template::Template,
};
use crate::domain::{
    forecast::{
        fit::{Count, Workload},
        owner::{Owner, OwnerKind},
        snapshot::Snapshot,
    },
    model::{Effect, HASH_LABEL, Labels, Operator, PER_POD_LABELS, Pool},
    scheduler::PodInfo,
};

/// Kubernetes' stated maximum for a cluster.
const MAX_PODS: u64 = 150_000;

/// Where kinds have their pod template, each beside the counts.
const TEMPLATES: [(&str, &str); 4] = [
    ("spec", "template"),
    ("spec.jobTemplate.spec", "template"),
    ("spec", "podTemplate"),
    ("spec.jobTargetRef", "template"),
];

/// What some files would create.
pub struct Manifests {
    /// For objects that name none.
    namespace: String,
    written: Vec<Written>,
    pods: u64,
    /// Claims, classes and the like, which the workloads may refer to.
    context: SnapshotBuilder,
    passed_over: PassedOver,
}

/// One manifest that makes pods.
struct Written {
    namespace: Arc<str>,
    owner: Owner,
    /// The built-in kind that it behaves like, which an extension's kind of the same name does too.
    like: OwnerKind,
    counts: Counts,
    template: Template,
}

/// The counts of every kind of workload.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    #[serde(alias = "count")]
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    ordinals: Ordinals,
}

impl Manifests {
    pub fn new(namespace: String) -> Self {
        let (written, pods, context, passed_over) = Default::default();
        Self { namespace, written, pods, context, passed_over }
    }

    /// Takes one object. Kinds that have no bearing on a pod are passed over.
    pub fn add(&mut self, kind: &str, object: Value) -> Result<(), String> {
        self.passed_over.check_version(kind, &object);
        let has_template = |(counts, key): &(&str, &str)| {
            let pointer = format!("/{}/{key}/spec/containers/0", counts.replace('.', "/"));
            object.pointer(&pointer).is_some()
        };
        match built_in_kind(kind, &object)?.map(|it| (it, OwnerKind::built_in(it))) {
            Some(("Pod", _)) => decoding(kind, object, |it| {
                self.add_workload(OwnerKind::Pod, OwnerKind::Pod, it, None)
            })?,
            Some((kind, _)) if SnapshotBuilder::is_context(kind) => {
                self.context
                    .add_in(&self.namespace, kind, object)
                    .unwrap_or_else(|it| self.passed_over.add_fault(it));
            }
            Some((_, OwnerKind::Other(_) | OwnerKind::Node)) => {}
            Some((_, own)) => {
                let place = TEMPLATES[usize::from(own == OwnerKind::CronJob)];
                decoding(kind, object, |it| self.add_workload(own.clone(), own, it, Some(place)))?;
            }
            None => match TEMPLATES.into_iter().find(has_template) {
                Some(place) => {
                    let like = if place.0.contains("job") {
                        OwnerKind::Job
                    } else {
                        OwnerKind::built_in(kind)
                    };
                    let own = OwnerKind::Other(kind.to_owned());
                    // Its fields may mean something else, which is no fault of the file.
                    let added =
                        decoding(kind, object, |it| self.add_workload(own, like, it, Some(place)));
                    added.unwrap_or_else(|it| self.passed_over.add_fault(it));
                }
                None if is_custom(&object) => self.passed_over.add_custom(kind, &object),
                None => {}
            },
        }
        self.written.last().map_or(Ok(()), |it| it.check_total(self.pods))
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let is_guessed = |it: &&Written| {
            matches!(it.like, OwnerKind::Other(_))
                && it.counts.replicas.or(it.counts.parallelism).is_none()
        };
        let guessed = self.written.iter().filter(is_guessed).map(|it| {
            format!(
                "{} does not say how many pods it has, so it keeps those that it has, or gets one",
                it.owner
            )
        });
        self.passed_over.warnings().chain(guessed)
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
    pub fn finish(mut self, cluster: SnapshotBuilder) -> Result<(Snapshot, Vec<Workload>), String> {
        let (snapshot, rules) = cluster.finish_with(self.context);
        let mut running: HashMap<_, u32> = HashMap::new();
        let mut selected = BTreeSet::from([REVISION_LABEL.to_owned()]);
        for record in snapshot.pods.iter().chain(&snapshot.pending) {
            *running
                .entry((record.pod.namespace.clone(), snapshot.top_owner(record)))
                .or_default() += u32::from(record.is_active());
            note_selected_keys(&record.present, &mut selected);
        }
        let mut pods = 0;
        for written in &mut self.written {
            let Written { namespace, owner, counts, template, .. } = written;
            template.admit(namespace, &rules);
            // A chart leaves the count to an autoscaler, and applying it does not change that.
            let live = || {
                snapshot.owner(namespace, owner).and_then(|it| it.replicas).or(running
                    .get(&(namespace.clone(), owner.clone()))
                    .copied()
                    .filter(|&it| it > 0))
            };
            counts.replicas = counts.replicas.or_else(live);
            pods += written.size();
            written.check_total(pods)?;
            // With every label that it can have, `matchLabelKeys` shows in its selectors.
            let labels =
                written.labels("").iter().chain(PER_POD_LABELS.map(|it| (it, ""))).collect();
            note_selected_keys(&written.pod(labels), &mut selected);
        }
        let workloads = self.written.iter().enumerate().map(|(number, it)| {
            // A value that no label can have stands for the hash or the UID that is yet to be made.
            let count = it.count(&format!("<{number}>"), &selected);
            Workload { namespace: it.namespace.clone(), owner: it.owner.clone(), count }
        });
        Ok((snapshot, workloads.collect()))
    }

    /// `place` is one of [`TEMPLATES`], unless the object is a pod.
    fn add_workload(
        &mut self,
        kind: OwnerKind,
        like: OwnerKind,
        object: &Value,
        place: Option<(&str, &str)>,
    ) -> Result<(), String> {
        let path = place.map(|(counts, key)| format!("{counts}.{key}.")).unwrap_or_default();
        let (metadata, mut counts): (Metadata, Counts) =
            (field(object, "metadata")?, field(object, place.map_or("spec", |it| it.0))?);
        let template = Template::at(object, &path)?;
        let (namespace, name) =
            (metadata.namespace_or(&self.namespace).into(), metadata.name()?.to_owned());
        check(&template.spec).map_err(|cause| format!("{path}spec.{cause}"))?;
        if object["spec"]["suspend"] == true
            && matches!(like, OwnerKind::Job | OwnerKind::CronJob | OwnerKind::Other(_))
        {
            (counts.replicas, counts.parallelism) = (Some(0), Some(0));
        }
        let written = Written { namespace, owner: Owner { kind, name }, like, counts, template };
        self.pods += written.size();
        self.written.push(written);
        Ok(())
    }
}

impl Written {
    /// The numbers of the pods that run at one time.
    fn numbers(&self) -> Range<u64> {
        let Counts { replicas, parallelism, completions, ordinals } = &self.counts;
        let pods = match self.like {
            OwnerKind::Job | OwnerKind::CronJob => {
                parallelism.unwrap_or(1).min(completions.unwrap_or(u32::MAX))
            }
            _ => replicas.or(*parallelism).unwrap_or(1),
        };
        let first = u64::from(ordinals.start);
        first..first + u64::from(pods)
    }

    fn size(&self) -> u64 {
        let numbers = self.numbers();
        numbers.end - numbers.start
    }

    /// `pods` is how many there are so far, with its own.
    fn check_total(&self, pods: u64) -> Result<(), String> {
        if pods > MAX_PODS {
            return Err(format!(
                "{}: with it, the manifests exceed the limit of {MAX_PODS} pods",
                self.owner
            ));
        }
        Ok(())
    }

    /// Replicas share their labels, however many those are. Where a selector tells a `StatefulSet`'s pods
    /// apart, each has its own, but only those with the `selected` keys.
    fn count(&self, revision: &str, selected: &BTreeSet<String>) -> Count {
        let (name, shared) = (&self.owner.name, self.pod(self.labels(revision)));
        let is_told_apart = self.like == OwnerKind::StatefulSet
            && PER_POD_LABELS.iter().any(|&it| selected.contains(it));
        let (few, mut requirements) = (shared.labels.only(selected), Pool::default());
        let replica = |number: u64| {
            let name = format!("{name}-{number}");
            let mut pod = shared.named(&name);
            if is_told_apart {
                let ordinal = number.to_string();
                pod = self
                    .pod(
                        few.iter()
                            .chain(PER_POD_LABELS.into_iter().zip([&*name, &ordinal]))
                            .collect(),
                    )
                    .named(&name);
                requirements.share(&mut pod.requirements);
            }
            (name, pod)
        };
        match self.like {
            OwnerKind::Pod => Count::Named(vec![(name.clone(), shared.named(name))]),
            OwnerKind::DaemonSet => Count::OnEachNode(shared),
            _ => Count::Named(self.numbers().map(replica).collect()),
        }
    }

    fn pod(&self, labels: Labels) -> PodInfo {
        self.template.pod(&self.like, &self.namespace, labels)
    }

    /// With those that its controller adds to all its pods.
    fn labels(&self, revision: &str) -> Labels {
        let job = if self.like == OwnerKind::Job { &self.owner.name } else { revision };
        let added = match self.like {
            OwnerKind::Deployment => vec![(HASH_LABEL, revision)],
            OwnerKind::DaemonSet | OwnerKind::StatefulSet => vec![(REVISION_LABEL, revision)],
            OwnerKind::Job | OwnerKind::CronJob => vec![
                ("job-name", job),
                ("batch.kubernetes.io/job-name", job),
                ("controller-uid", revision),
                ("batch.kubernetes.io/controller-uid", revision),
            ],
            _ => Vec::new(),
        };
        self.template.labels.iter().chain(added).collect()
    }
}

/// Adds the keys of the labels by which the pod selects others.
fn note_selected_keys(pod: &PodInfo, keys: &mut BTreeSet<String>) {
    let of_terms = pod.requirements.pod_terms.iter().map(|it| &it.selector);
    let selectors = of_terms.chain(pod.requirements.spread.iter().map(|it| &it.selector));
    keys.extend(selectors.flatten().flat_map(|it| &it.0).map(|it| it.key.clone()));
}

/// Refuses what the API server would, where going on would give a verdict on a mistake.
fn check(spec: &PodSpec) -> Result<(), String> {
    if spec.containers.is_empty() {
        return Err("containers: there must be at least one".to_owned());
    }
    for (index, toleration) in spec.tolerations().iter().enumerate() {
        if toleration.operator == Operator::Unknown {
            return Err(format!("tolerations[{index}].operator: expected Equal, Exists, Gt or Lt"));
        } else if toleration.effect == Some(Effect::Other) {
            return Err(format!("tolerations[{index}].effect: expected {}", Effect::NAMES));
        } else if toleration.key.is_empty() && toleration.operator != Operator::Exists {
            return Err(format!("tolerations[{index}].operator: with no key, it must be Exists"));
        }
    }
    Ok(())
}
