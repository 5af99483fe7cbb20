//! The pods that one manifest makes: how many, and with what names and labels.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    forecast::{
        admission::template::PodTemplate,
        fit::WorkloadPods,
        owner::{Owner, OwnerKind, REVISION_LABEL, stateful_set::Ordinals},
        scheduler::PodInfo,
    },
    model::{HASH_LABEL, Labels, PER_POD_LABELS, Pool},
};

/// Kubernetes' stated maximum for a cluster.
const MAX_PODS: u64 = 150_000;

/// One manifest that makes pods.
pub struct WorkloadManifest {
    pub namespace: Arc<str>,
    pub owner: Owner,
    /// The built-in kind that it behaves like, which an extension's kind of the same name does too.
    pub like: OwnerKind,
    pub counts: ReplicaCounts,
    pub template: PodTemplate,
    /// Which of the manifest's templates it is, if they lie deeper than usual.
    pub part: Option<usize>,
}

/// The counts of every kind of workload.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReplicaCounts {
    #[serde(alias = "count")]
    pub replicas: Option<u32>,
    pub parallelism: Option<u32>,
    completions: Option<u32>,
    ordinals: Ordinals,
    pub suspend: Value,
}

impl WorkloadManifest {
    /// The numbers of the pods that run at one time.
    fn numbers(&self) -> Range<u64> {
        let ReplicaCounts { replicas, parallelism, completions, ordinals, .. } = &self.counts;
        let pods = match self.like {
            OwnerKind::Job | OwnerKind::CronJob => {
                parallelism.unwrap_or(1).min(completions.unwrap_or(u32::MAX))
            }
            _ => replicas.or(*parallelism).unwrap_or(1),
        };
        let first = u64::from(ordinals.start);
        first..first + u64::from(pods)
    }

    pub fn size(&self) -> u64 {
        let numbers = self.numbers();
        numbers.end - numbers.start
    }

    /// `pods` is how many there are so far, with its own.
    pub fn check_total(&self, pods: u64) -> Result<(), String> {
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
    pub fn pods(&self, revision: &str, selected: &BTreeSet<String>) -> WorkloadPods {
        let (name, shared) = (&self.owner.name, self.pod(self.labels(revision)));
        let is_told_apart = self.is_told_apart(selected);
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
            OwnerKind::Pod => WorkloadPods::Named(vec![(name.clone(), shared.named(name))]),
            OwnerKind::DaemonSet => WorkloadPods::OnEachNode(shared),
            _ => WorkloadPods::Named(self.numbers().map(replica).collect()),
        }
    }

    fn is_told_apart(&self, selected: &BTreeSet<String>) -> bool {
        self.like == OwnerKind::StatefulSet
            && PER_POD_LABELS.iter().any(|&it| selected.contains(it))
    }

    /// How many things each of its pods has a copy of.
    pub fn per_pod_items(&self, selected: &BTreeSet<String>) -> usize {
        let own = self.is_told_apart(selected).then(|| {
            let pod = self.pod(self.labels(""));
            pod.labels.only(selected).iter().count() + selected_keys(&pod).count()
        });
        self.template.claims.len() + own.unwrap_or(0)
    }

    pub fn pod(&self, labels: Labels) -> PodInfo {
        self.template.pod(&self.like, &self.namespace, labels)
    }

    /// With those that its controller adds to all its pods.
    pub fn labels(&self, revision: &str) -> Labels {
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

/// The keys of the labels by which the pod selects others.
pub fn selected_keys(pod: &PodInfo) -> impl Iterator<Item = &String> {
    let of_terms = pod.requirements.pod_terms.iter().map(|it| &it.selector);
    let selectors = of_terms.chain(pod.requirements.spread.iter().map(|it| &it.selector));
    selectors.flatten().flat_map(|it| &it.0).map(|it| &it.key)
}
