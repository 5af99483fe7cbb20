//! Whether the API server would create a pod, by `LimitRange`s and `ResourceQuota`s.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    sync::Arc,
};

use crate::{
    forecast::{
        owner::OwnerKind,
        scheduler::{AssumedPodId, ClaimSpec, Cluster, Lack, Placement, PodInfo},
    },
    model::Test,
};

const POD_OBJECTS: &str = "count/pods";

/// A `ResourceQuota`. CPU is in thousandths of a core.
#[derive(Clone, Debug)]
pub struct Quota {
    pub name: String,
    pub hard: BTreeMap<String, i64>,
    pub used: BTreeMap<String, i64>,
    /// A pod counts if it is in all of these.
    pub scopes: Vec<QuotaScope>,
}

#[derive(Clone, Debug)]
pub enum QuotaScope {
    Terminating,
    NotTerminating,
    BestEffort,
    NotBestEffort,
    PriorityClass(Test),
    CrossNamespacePodAffinity,
    /// One that is not about pods.
    Other,
}

/// What a `LimitRange` lets a claim ask for.
pub struct ClaimLimit {
    pub range: String,
    pub bytes: RangeInclusive<i64>,
}

/// The quotas and the limits on claims, by namespace.
#[derive(Default)]
pub struct NamespaceLimits {
    pub quotas: HashMap<Arc<str>, Vec<Quota>>,
    pub claim_sizes: HashMap<String, Vec<ClaimLimit>>,
}

/// The quotas of a snapshot, and what has been charged to them since.
#[derive(Clone)]
pub struct Quotas<'a> {
    limits: &'a NamespaceLimits,
    /// By namespace, quota and resource.
    charged: HashMap<(&'a str, &'a str, &'a str), i64>,
}

impl<'a> Quotas<'a> {
    pub fn new(limits: &'a NamespaceLimits) -> Self {
        Self { limits, charged: HashMap::new() }
    }

    /// Judges a new pod, which has to be admitted before it is scheduled.
    pub fn judge(&self, cluster: &Cluster, pod: &PodInfo) -> Placement {
        let placement = cluster.judge(pod);
        let refusal = pod.requirements.admission.refusal.clone();
        let refusal = refusal.or_else(|| self.refusal_of_size(pod, &placement.new_claims));
        match refusal.or_else(|| self.refusal(pod, &placement.new_claims)) {
            Some(words) => {
                Placement::refused(format!("It cannot be created: {words}."), Lack::Admission)
            }
            None => placement,
        }
    }

    /// Lets a pod that was judged take its share, and its room if it has any.
    pub fn create(
        &mut self,
        cluster: &mut Cluster,
        pod: &PodInfo,
        placement: &Placement,
    ) -> Option<AssumedPodId> {
        if placement.lack != Some(Lack::Admission) {
            self.charge(pod, &placement.new_claims, 1);
        }
        placement.occupy(cluster, pod)
    }

    /// Counts a new workload, or says which quota has no room for it.
    pub fn create_owner(&mut self, namespace: &str, kind: &OwnerKind) -> Result<(), String> {
        let resources: &[&str] = match kind {
            OwnerKind::Deployment => &["count/deployments.apps", "count/replicasets.apps"],
            OwnerKind::ReplicaSet => &["count/replicasets.apps"],
            OwnerKind::ReplicationController => {
                &["replicationcontrollers", "count/replicationcontrollers"]
            }
            OwnerKind::StatefulSet => &["count/statefulsets.apps"],
            OwnerKind::DaemonSet => &["count/daemonsets.apps"],
            OwnerKind::CronJob => &["count/cronjobs.batch", "count/jobs.batch"],
            OwnerKind::Job => &["count/jobs.batch"],
            OwnerKind::Pod | OwnerKind::Node | OwnerKind::Other(_) => &[],
        };
        for (namespace, quota) in self.of_namespace(namespace) {
            for (resource, &hard) in resources.iter().filter_map(|&it| quota.hard.get_key_value(it))
            {
                if self.used(namespace, quota, resource) >= hard {
                    let name = &quota.name;
                    return Err(format!(
                        "The quota {name} is full for {resource}, and this {kind} may be new."
                    ));
                }
                *self.charged.entry((namespace, &quota.name, resource)).or_default() += 1;
            }
        }
        Ok(())
    }

    /// The pod has gone, and these claims with it.
    pub fn release(&mut self, pod: &PodInfo, claims: &[Arc<ClaimSpec>]) {
        self.charge(pod, claims, -1);
    }

    /// The pod stays Terminating, and so counts only as an object.
    pub fn release_all_but_the_object(&mut self, pod: &PodInfo) {
        self.release(pod, &[]);
        for (namespace, quota) in self.covering(pod) {
            *self.charged.entry((namespace, &quota.name, POD_OBJECTS)).or_default() += 1;
        }
    }

    fn charge(&mut self, pod: &PodInfo, claims: &[Arc<ClaimSpec>], sign: i64) {
        for (namespace, quota) in self.covering(pod) {
            for resource in quota.hard.keys() {
                let charged = self.charged.entry((namespace, &quota.name, resource)).or_default();
                *charged = charged.saturating_add(sign * usage(pod, claims, resource));
            }
        }
    }

    fn refusal(&self, pod: &PodInfo, claims: &[Arc<ClaimSpec>]) -> Option<String> {
        self.covering(pod).into_iter().find_map(|(namespace, quota)| {
            let name = &*quota.name;
            quota.hard.iter().find_map(|(resource, &hard)| {
                let is_meant =
                    |it: &&str| *it == resource || it.strip_prefix("requests.") == Some(resource);
                if pod.requirements.admission.unspecified.iter().any(is_meant) {
                    return Some(format!("failed quota: {name}: must specify {resource}"));
                }
                let used = self.used(namespace, quota, resource);
                let wanted = usage(pod, claims, resource);
                (wanted > 0 && used.saturating_add(wanted) > hard)
                    .then(|| format!("exceeded quota: {name}, for {resource}"))
            })
        })
    }

    fn refusal_of_size(&self, pod: &PodInfo, claims: &[Arc<ClaimSpec>]) -> Option<String> {
        let mut limits = self.limits.claim_sizes.get(&*pod.namespace)?.iter();
        let broken =
            limits.find(|limit| claims.iter().any(|it| !limit.bytes.contains(&it.bytes)))?;
        Some(format!("the LimitRange {} does not allow the size of its volume claim", broken.range))
    }

    fn used(&self, namespace: &str, quota: &Quota, resource: &str) -> i64 {
        let charged = self.charged.get(&(namespace, &*quota.name, resource));
        [quota.used.get(resource), charged]
            .into_iter()
            .flatten()
            .copied()
            .fold(0, i64::saturating_add)
    }

    fn covering(&self, pod: &PodInfo) -> Vec<(&'a str, &'a Quota)> {
        self.of_namespace(&pod.namespace).filter(|(_, it)| it.covers(pod)).collect()
    }

    fn of_namespace(&self, name: &str) -> impl Iterator<Item = (&'a str, &'a Quota)> + use<'a> {
        let quotas = self.limits.quotas.get_key_value(name).into_iter();
        quotas.flat_map(|(namespace, all)| all.iter().map(move |it| (&**namespace, it)))
    }
}

impl Quota {
    /// Works out from its namespace's pods and claims what is used of each resource for which that is not known.
    pub fn count<'a>(
        &mut self,
        pods: &(impl Iterator<Item = &'a PodInfo> + Clone),
        claims: &(impl Iterator<Item = &'a Arc<ClaimSpec>> + Clone),
    ) {
        for resource in self.hard.keys() {
            if !self.used.contains_key(resource) {
                let shares =
                    pods.clone().filter(|it| self.covers(it)).map(|it| usage(it, &[], resource));
                let of_claims = usage_of_claims(claims.clone(), resource).unwrap_or(0);
                self.used.insert(resource.clone(), shares.fold(of_claims, i64::saturating_add));
            }
        }
    }

    fn covers(&self, pod: &PodInfo) -> bool {
        self.scopes.iter().all(|it| it.has(pod))
    }
}

impl QuotaScope {
    fn has(&self, pod: &PodInfo) -> bool {
        let it = &*pod.requirements;
        let is_best_effort = [&it.requests, &it.admission.limits]
            .iter()
            .all(|amounts| amounts.cpu == 0 && amounts.memory == 0);
        match self {
            Self::Terminating => it.admission.has_deadline,
            Self::NotTerminating => !it.admission.has_deadline,
            Self::BestEffort => is_best_effort,
            Self::NotBestEffort => !is_best_effort,
            Self::PriorityClass(test) => test.passes(it.priority.class.as_deref()),
            Self::CrossNamespacePodAffinity => it.pod_terms.iter().any(|term| {
                term.namespace_selector.is_some() || term.namespaces != [&*pod.namespace]
            }),
            Self::Other => false,
        }
    }
}

/// How much of a quota's resource a pod takes, with these new claims.
fn usage(pod: &PodInfo, claims: &[Arc<ClaimSpec>], resource: &str) -> i64 {
    let it = &*pod.requirements;
    let of_claims = usage_of_claims(claims.iter(), resource);
    of_claims.unwrap_or_else(|| match resource.strip_prefix("limits.") {
        Some(name) => it.admission.limits.get(name),
        None if matches!(resource, "pods" | POD_OBJECTS) => 1,
        None => it.requests.get(resource.strip_prefix("requests.").unwrap_or(resource)),
    })
}

/// `None` if the resource is not about claims.
fn usage_of_claims<'a>(
    claims: impl Iterator<Item = &'a Arc<ClaimSpec>>,
    resource: &str,
) -> Option<i64> {
    let (class, resource) = resource
        .split_once(".storageclass.storage.k8s.io/")
        .map_or((None, resource), |it| (Some(it.0), it.1));
    let claims = claims.filter(|it| class.is_none() || it.class.as_deref() == class);
    match resource {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => Some(claims.map(|_| 1).sum()),
        "requests.storage" => Some(claims.map(|it| it.bytes).fold(0, i64::saturating_add)),
        _ => None,
    }
}
