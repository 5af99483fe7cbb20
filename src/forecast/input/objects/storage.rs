//! Claims, volumes, their classes and their drivers, as they are written.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    forecast::{
        input::fields::{Metadata, annotation, field},
        pod_spec::{
            affinity::NodeTerms,
            amounts::Amounts,
            claim_template::{CLASS_ANNOTATION, ClaimTemplate},
        },
        scheduler::{
            AccessMode, Claim, ClaimPhase, Driver, Storage, StorageClass, Volume, VolumePhase,
        },
    },
    model::{Requirement, Selector, Test},
};

pub const KINDS: [&str; 5] =
    ["PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode", "CSIDriver"];

const DEFAULT_CLASS_ANNOTATIONS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// The sources of a volume that nothing attaches.
const ONLY_MOUNTED: [&str; 6] = ["azureFile", "cephfs", "glusterfs", "hostPath", "local", "nfs"];

/// Each in-tree source that a CSI driver has taken over: with its provisioner, and that driver.
const MIGRATED: [[&str; 3]; 6] = [
    ["awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
    ["azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"],
    ["cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"],
    ["gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"],
    ["portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"],
    ["vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"],
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    access_modes: BTreeSet<AccessMode>,
    capacity: Amounts,
    claim_ref: Option<Metadata>,
    csi: Option<CsiSource>,
    node_affinity: VolumeAffinity,
    storage_class_name: String,
    volume_attributes_class_name: String,
    volume_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CsiSource {
    driver: String,
    volume_handle: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    provisioner: String,
    volume_binding_mode: Option<BindingMode>,
    allowed_topologies: Vec<TopologyTerm>,
}

#[derive(PartialEq, Deserialize)]
enum BindingMode {
    Immediate,
    WaitForFirstConsumer,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TopologyTerm {
    match_label_expressions: Vec<TopologyRequirement>,
}

#[derive(Deserialize)]
struct TopologyRequirement {
    key: String,
    values: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Vec<NodeDriver>,
}

#[derive(Deserialize)]
struct NodeDriver {
    name: String,
    allocatable: Option<Allocatable>,
}

#[derive(Deserialize)]
struct Allocatable {
    count: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DriverSpec {
    attach_required: Option<bool>,
    storage_capacity: bool,
}

/// Takes an object of one of [`KINDS`].
pub fn add(
    storage: &mut Storage,
    kind: &str,
    namespace: &str,
    metadata: &Metadata,
    object: &Value,
) -> Result<(), String> {
    let name: Arc<str> = metadata.name()?.into();
    match kind {
        "PersistentVolumeClaim" => {
            drop(storage.claims.insert((namespace.into(), name), claim(metadata, object)?));
        }
        "PersistentVolume" => drop(storage.volumes.insert(name, volume(metadata, object)?)),
        "StorageClass" => drop(storage.classes.insert(name, class(object)?)),
        "CSINode" => {
            let drivers = field::<CsiNodeSpec>(object, "spec")?.drivers.into_iter();
            let limits = drivers.map(|it| {
                (it.name.into(), it.allocatable.and_then(|it| it.count).unwrap_or(usize::MAX))
            });
            storage.attach_limits.insert(name, limits.collect());
        }
        _ => {
            let spec: DriverSpec = field(object, "spec")?;
            storage.drivers.insert(
                name,
                Driver {
                    attaches: spec.attach_required != Some(false),
                    reports_capacity: spec.storage_capacity,
                },
            );
        }
    }
    Ok(())
}

/// `listed` tells whether a live cluster gave all of a kind. A file does not say which kinds were asked for,
/// so whoever took the classes or the volumes is taken to have taken what they serve.
pub fn note_what_was_read(storage: &mut Storage, listed: impl Fn(&str) -> Option<bool>) {
    let has_classes = !storage.classes.is_empty();
    let has_bound_claim = storage.claims.values().any(|it| it.phase == ClaimPhase::Bound);
    let has_volumes = !storage.volumes.is_empty() || has_classes && !has_bound_claim;
    storage.read_classes = listed("StorageClass").unwrap_or(has_classes);
    storage.read_volumes = listed("PersistentVolume").unwrap_or(has_volumes);
    storage.read_claims =
        listed("PersistentVolumeClaim").unwrap_or(has_volumes || !storage.claims.is_empty());
}

/// Adds what some manifests bring. A claim or a volume that is there already keeps its binding.
pub fn apply(storage: &mut Storage, applied: Storage) {
    storage.has_new_supply = applied.volumes.keys().any(|it| !storage.volumes.contains_key(it))
        || applied.classes.keys().any(|it| !storage.classes.contains_key(it));
    for (key, claim) in applied.claims.into_iter().filter(|it| !storage.mounted.contains(&it.0)) {
        storage.claims.entry(key).or_insert(Claim { phase: ClaimPhase::New, ..claim });
    }
    for (name, volume) in applied.volumes {
        storage.volumes.entry(name).or_insert(volume);
    }
    storage.classes.extend(applied.classes);
    storage.drivers.extend(applied.drivers);
}

fn claim(metadata: &Metadata, object: &Value) -> Result<Claim, String> {
    let (spec, written) =
        (field::<ClaimTemplate>(object, "")?.spec(), object["status"]["phase"].as_str());
    let is_complete =
        annotation(object, "pv.kubernetes.io/bind-completed").is_some() || written == Some("Bound");
    let phase = match written {
        Some("Lost") => ClaimPhase::Lost,
        _ if metadata.is_terminating() => ClaimPhase::Terminating,
        _ if is_complete && spec.volume.is_some() => ClaimPhase::Bound,
        Some(_) => ClaimPhase::Pending,
        None => ClaimPhase::New,
    };
    Ok(Claim {
        spec,
        phase,
        selected_node: annotation(object, "volume.kubernetes.io/selected-node").map(Arc::from),
    })
}

fn volume(metadata: &Metadata, object: &Value) -> Result<Volume, String> {
    let (spec, name): (VolumeSpec, _) = (field(object, "spec")?, metadata.name()?);
    let has = |source: &str| object["spec"].get(source).is_some();
    let attachment = match &spec.csi {
        Some(csi) => Some((&*csi.driver, csi.volume_handle.as_deref().unwrap_or(name))),
        None => {
            MIGRATED.iter().find(|[source, ..]| has(source)).map(|&[.., driver]| (driver, name))
        }
    };
    let claim =
        |it: Metadata| Some((it.namespace_or("default").into(), it.name.as_deref()?.into()));
    Ok(Volume {
        class: annotation(object, CLASS_ANNOTATION).unwrap_or(&spec.storage_class_name).into(),
        labels: metadata.labels(),
        bytes: spec.capacity.storage_bytes(),
        is_block: spec.volume_mode == "Block",
        phase: match object["status"]["phase"].as_str() {
            _ if metadata.is_terminating() => VolumePhase::Terminating,
            None | Some("Available") => VolumePhase::Available,
            Some("Released" | "Failed") => VolumePhase::Released,
            // One that is Pending is no more to be had than one that is Bound.
            Some(_) => VolumePhase::Bound,
        },
        node_affinity: spec.node_affinity.required.as_ref().map(NodeTerms::model),
        attachment: attachment.map(|(driver, handle)| (driver.into(), handle.into())),
        is_only_mounted: ONLY_MOUNTED.into_iter().any(has),
        claim: spec.claim_ref.and_then(claim),
        modes: spec.access_modes,
        attributes_class: spec.volume_attributes_class_name,
    })
}

fn class(object: &Value) -> Result<StorageClass, String> {
    let class: WireClass = field(object, "")?;
    let migrated = MIGRATED.iter().find(|[_, provisioner, _]| *provisioner == class.provisioner);
    let provisioner = migrated.map_or(&*class.provisioner, |&[.., driver]| driver);
    let selector = |term: TopologyTerm| {
        let requirements = term.match_label_expressions.into_iter();
        Selector(
            requirements.map(|it| Requirement { key: it.key, test: Test::In(it.values) }).collect(),
        )
    };
    let is_default =
        DEFAULT_CLASS_ANNOTATIONS.iter().any(|it| annotation(object, it) == Some("true"));
    // One that is yet to be created is newer than any, and sorts after every timestamp.
    let created = object["metadata"]["creationTimestamp"].as_str().unwrap_or("new");
    Ok(StorageClass {
        provisioner: (!matches!(provisioner, "" | "kubernetes.io/no-provisioner"))
            .then(|| provisioner.into()),
        waits_for_consumer: class.volume_binding_mode == Some(BindingMode::WaitForFirstConsumer),
        default_since: is_default.then(|| created.to_owned()),
        topologies: class.allowed_topologies.into_iter().map(selector).collect(),
    })
}
