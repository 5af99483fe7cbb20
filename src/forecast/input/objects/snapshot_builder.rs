//! Gathers the objects of a cluster into a [`Snapshot`].

use std::{collections::HashMap, hash::BuildHasher, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::{
    owners::{Owners, SamplePod},
    pods::{DecodedPod, Pods, ReplaceFirstFields},
    quotas::WrittenQuotas,
    storage,
    workloads::Workloads,
};
use crate::{
    forecast::{
        admission::AdmissionRules,
        input::fields::{Metadata, annotation, built_in_kind, decoding, field, title_of},
        pod_spec::amounts::Amounts,
        scheduler::{NodeInfo, PodInfo, Storage},
        snapshot::{NodeRecord, PodRecord, Snapshot},
    },
    k8s::decode::{self, ApiBudget, ApiTaint},
    model::{Budget, Effect, Labels, NodeName},
};

/// One of these that came twice would count twice. Of any other kind, the later one stands.
const COUNTED: [&str; 3] = ["Node", "Pod", "PodDisruptionBudget"];

/// The kinds, besides those of storage, that bear on a new pod.
const OTHERS: [&str; 5] =
    ["Namespace", "PriorityClass", "LimitRange", "ResourceQuota", "DeviceClass"];

#[derive(Default)]
pub struct SnapshotBuilder {
    snapshot: Snapshot,
    storage: Storage,
    owners: Owners,
    admission: AdmissionRules,
    quotas: WrittenQuotas,
    /// `None` if they are passed over.
    workloads: Option<Workloads>,
    /// The kind, the namespace and the name of the objects so far, each with a hash of its [`version_of`].
    seen: HashMap<String, u64>,
    /// The first that came again in another version.
    conflicting_repeat: Option<String>,
    /// An object that comes again is no error.
    passes_over_repeats: bool,
    /// Whether each kind that was asked of a live cluster could be listed.
    listed: HashMap<String, bool>,
    /// Each with the kind of its object.
    faults: Vec<(String, String)>,
    pods: Pods,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<ApiTaint>,
    unschedulable: bool,
}

#[derive(Deserialize)]
struct NodeResources {
    allocatable: Option<Amounts>,
    capacity: Option<Amounts>,
}

impl SnapshotBuilder {
    /// One that also takes what replacing pods first depends on.
    pub fn with_workloads() -> Self {
        Self { workloads: Some(Workloads::default()), ..Self::default() }
    }

    /// From now on, the first of two [`COUNTED`] objects of one name counts.
    pub fn pass_over_repeats(&mut self) {
        self.passes_over_repeats = true;
    }

    /// Whether an object of this kind, in the same manifests, can change where a pod goes.
    pub fn is_context(kind: &str) -> bool {
        storage::KINDS.iter().chain(&OTHERS).any(|it| *it == kind)
    }

    /// Takes one object. Kinds that no forecast needs are passed over.
    pub fn add(&mut self, kind: &str, object: Value) -> Result<(), String> {
        match built_in_kind(kind, &object)? {
            Some(_)
                if COUNTED.contains(&kind)
                    || kind == "Namespace"
                    || self.cannot_do_without(kind) =>
            {
                self.add_in("default", kind, object)?;
            }
            // The API server keeps some templates that are not valid, and one must not stop every forecast.
            Some(_) if Owners::KINDS.contains(&kind) || Self::is_context(kind) => {
                let fault = self.add_in("default", kind, object).err();
                self.faults.extend(fault.map(|it| (kind.to_owned(), it)));
            }
            _ => {}
        }
        Ok(())
    }

    /// What is wrong with each object that was passed over.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().map(|(_, fault)| &**fault)
    }

    /// `namespace` is for an object that names none.
    pub fn add_in(&mut self, namespace: &str, kind: &str, object: Value) -> Result<(), String> {
        decoding(kind, object, |object| {
            let metadata: Metadata = field(object, "metadata")?;
            let (namespace, name) = (metadata.namespace_or(namespace), metadata.name()?);
            let is_counted = COUNTED.contains(&kind);
            let is_repeat = (is_counted || self.passes_over_repeats)
                && self.note_seen(kind, namespace, name, object);
            if is_repeat && is_counted {
                let is_fine = self.passes_over_repeats;
                return if is_fine { Ok(()) } else { Err("it is there twice".to_owned()) };
            }
            if let Some(workloads) =
                self.workloads.as_mut().filter(|_| Workloads::KINDS.contains(&kind))
            {
                workloads.add(kind, &metadata, object)?;
            }
            // The labels have been decoded, and a forecast has no use for the other two.
            if let Some(fields) = object["metadata"].as_object_mut() {
                fields.retain(|key, _| !matches!(&**key, "labels" | "uid" | "resourceVersion"));
            }
            match kind {
                "Namespace" => {
                    let is_ending = object["status"]["phase"] == "Terminating";
                    if is_ending || metadata.is_terminating() {
                        self.admission.add_terminating_namespace(name);
                    }
                    self.snapshot
                        .namespaces
                        .insert(name.into(), Labels::of_namespace(name, metadata.labels().iter()));
                }
                "Node" => self.add_node(&metadata, object)?,
                "Pod" => self.add_pod(&metadata, object)?,
                "PodDisruptionBudget" => {
                    let budget = field::<ApiBudget>(object, "")?.into_model();
                    self.snapshot.budgets.push(Budget {
                        namespace: namespace.into(),
                        name: name.into(),
                        ..budget
                    });
                }
                "ResourceQuota" => self.quotas.add(namespace, name, object)?,
                "PriorityClass" => self.admission.add_priority_class(name, field(object, "")?),
                "LimitRange" => {
                    self.admission.add_limit_range(namespace, name, field(object, "spec")?);
                }
                "DeviceClass" => self
                    .snapshot
                    .devices
                    .extend(object["spec"]["extendedResourceName"].as_str().map(str::to_owned)),
                _ if Owners::KINDS.contains(&kind) => {
                    self.owners.add(kind, namespace, &metadata, object)?;
                }
                _ if storage::KINDS.contains(&kind) => {
                    storage::add(&mut self.storage, kind, namespace, &metadata, object)?;
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// Returns whether an object of this kind and name has come before.
    fn note_seen(&mut self, kind: &str, namespace: &str, name: &str, object: &Value) -> bool {
        let key = format!("{kind} {namespace}/{name}");
        let version = self.seen.hasher().hash_one(version_of(kind, object));
        let Some(&first) = self.seen.get(&key) else {
            self.seen.insert(key, version);
            return false;
        };
        if first != version {
            self.conflicting_repeat.get_or_insert_with(|| title_of(kind, object));
        }
        true
    }

    pub fn conflicting_repeat(&self) -> Option<&str> {
        self.conflicting_repeat.as_deref()
    }

    /// Whether a forecast would be wrong, and not just less sure, without this further kind.
    pub fn cannot_do_without(&self, kind: &str) -> bool {
        self.workloads.is_some() && Workloads::KINDS.contains(&kind)
    }

    /// Whether this further kind can bear on the objects so far.
    pub fn needs(&self, kind: &str) -> bool {
        if storage::KINDS.contains(&kind) {
            let mut pods = self.snapshot.pods.iter().chain(&self.snapshot.pending);
            pods.any(|it| !it.present.claims.is_empty()) || self.owners.mount_claims()
        } else {
            Self::is_context(kind) || self.owners.has_pod_of(kind)
        }
    }

    /// Unless [`Self::end_listing`] follows, the kind counts as not read. For a file that is inferred.
    pub fn begin_listing(&mut self, kind: &str) {
        self.listed.insert(kind.to_owned(), false);
    }

    /// All the objects of the kind have been added.
    pub fn end_listing(&mut self, kind: &str) {
        self.listed.insert(kind.to_owned(), true);
    }

    /// That of the pod which was added last, of those that have one.
    pub fn last_pods_node(&self) -> Option<NodeName> {
        self.snapshot.pods.last().map(|it| it.pod.node.clone())
    }

    pub fn has_nodes(&self) -> bool {
        !self.snapshot.nodes.is_empty()
    }

    pub fn has_budgets(&self) -> bool {
        !self.snapshot.budgets.is_empty()
    }

    pub fn has_pods(&self) -> bool {
        !(self.snapshot.pods.is_empty() && self.snapshot.pending.is_empty())
    }

    pub fn finish(self) -> Snapshot {
        self.finish_with(Self::default()).0
    }

    /// The cluster once the objects of `applied` are in it, and how it admits pods.
    pub fn finish_with(mut self, applied: Self) -> (Snapshot, AdmissionRules) {
        self.listed.extend(self.faults.into_iter().map(|(kind, _)| (kind, false)));
        storage::note_what_was_read(&mut self.storage, |kind| self.listed.get(kind).copied());
        storage::apply(&mut self.storage, applied.storage);
        self.admission.apply(applied.admission);
        self.quotas.apply(applied.quotas);
        let mut snapshot = self.snapshot;
        snapshot.namespaces.extend(applied.snapshot.namespaces);
        snapshot.devices.extend(applied.snapshot.devices);
        snapshot.storage = Arc::new(self.storage);
        snapshot.limits.claim_sizes = self.admission.claim_limits();
        self.pods.admit(snapshot.pods.iter_mut().map(|it| &mut it.template), &self.admission);
        snapshot.owners = self.owners.finish(&self.admission);
        snapshot.limits.quotas = self.quotas.finish(&snapshot);
        snapshot.workloads = self.workloads.unwrap_or_default().finish(&snapshot.budgets);
        snapshot.nodes.sort_unstable_by(|a, b| a.node_info.name.cmp(&b.node_info.name));
        for pods in [&mut snapshot.pods, &mut snapshot.pending] {
            pods.sort_unstable_by(|PodRecord { pod: a, .. }, PodRecord { pod: b, .. }| {
                (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name))
            });
        }
        (snapshot, self.admission)
    }

    fn add_node(&mut self, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let (spec, status): (NodeSpec, NodeResources) =
            (field(object, "spec")?, field(object, "status")?);
        let taints: Vec<_> = spec.taints.iter().map(ApiTaint::model).collect();
        if let Some(index) = taints.iter().position(|it| it.effect == Effect::Other) {
            let written = &object["spec"]["taints"][index]["effect"];
            return Err(format!("spec.taints[{index}].effect: {written} is not {}", Effect::NAMES));
        }
        let node = field::<decode::ApiMetadata>(object, "metadata")?.node(
            metadata.name()?,
            &taints,
            spec.unschedulable,
        );
        let ready = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == "Ready");
        let is_ready = ready.map_or(!taints.iter().any(|it| it.is_outage()), |it| {
            it["status"] == "True" || it["status"] == true
        });
        let mut allocatable =
            status.allocatable.or(status.capacity).unwrap_or_default().into_resources();
        let node_info = NodeInfo {
            name: node.name.clone(),
            labels: metadata.labels(),
            taints,
            cordoned: spec.unschedulable,
            max_pods: allocatable.others.remove("pods").unwrap_or(0),
            allocatable,
        };
        self.snapshot.nodes.push(NodeRecord { node, node_info, is_ready });
        Ok(())
    }

    fn add_pod(&mut self, metadata: &Metadata, object: &mut Value) -> Result<(), String> {
        let replace_first = if self.workloads.is_some() {
            ReplaceFirstFields::Read
        } else {
            ReplaceFirstFields::Skip
        };
        let DecodedPod { record, is_bound, spec } =
            self.pods.decode(metadata, object, replace_first)?;
        let PodInfo { namespace, labels, claims, .. } = &record.present;
        if let Some(spec) = spec {
            self.admission.learn_from(&spec);
            if let Some(owner) = &record.owner {
                let is_autoscaled = annotation(object, "vpaUpdates").is_some();
                self.owners.add_pod(
                    namespace,
                    owner,
                    SamplePod { labels: labels.clone(), spec, is_autoscaled },
                );
            }
        }
        if is_bound {
            let is_running = record.pod.pdb_inputs.as_ref().is_some_and(|it| it.running);
            let mounted = claims.iter().filter(|_| is_running);
            self.storage.mounted.extend(mounted.map(|it| (namespace.clone(), it.name.clone())));
            self.snapshot.pods.push(record);
        } else if record.is_active() {
            self.snapshot.pending.push(record);
        }
        Ok(())
    }
}

/// What two copies of an object share if they are of one snapshot. A support tool reads a pod twice, some time apart.
fn version_of<'a>(kind: &str, object: &'a Value) -> [&'a Value; 2] {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    if kind == "Pod" {
        [&metadata["uid"], &spec["nodeName"]]
    } else {
        [&metadata["resourceVersion"], spec]
    }
}
