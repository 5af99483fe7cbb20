//! Claims, volumes and their classes, as far as they bear on placement.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::NodeTerm;
use crate::model::{Labels, NodeName, Selector};

/// A claim's namespace and name.
pub type ClaimKey = (Arc<str>, Arc<str>);

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each says something of its own")]
pub struct Storage {
    pub claims: HashMap<ClaimKey, Claim>,
    pub volumes: BTreeMap<Arc<str>, Volume>,
    pub classes: HashMap<Arc<str>, StorageClass>,
    /// For each node, how many volumes each of its drivers can attach.
    pub attach_limits: HashMap<NodeName, HashMap<Arc<str>, usize>>,
    pub drivers: HashMap<Arc<str>, Driver>,
    /// The claims that running pods mount. They exist, whether they were read or not.
    pub mounted: HashSet<ClaimKey>,
    /// Manifests bring a volume or a class, which a pending claim may have waited for.
    pub has_new_supply: bool,
    /// An object of a kind that was read is missing only if the cluster lacks it.
    pub read_claims: bool,
    pub read_volumes: bool,
    pub read_classes: bool,
}

/// A volume of a pod that mounts a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimUse {
    pub name: Arc<str>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Named,
    /// A `StatefulSet` makes it unless it is there.
    Template(Arc<ClaimSpec>),
    /// It is made with the pod, and goes with it.
    Ephemeral(Arc<ClaimSpec>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    /// `None` gets the default class. An empty name is no class.
    pub class: Option<Arc<str>>,
    pub modes: BTreeSet<AccessMode>,
    pub bytes: i64,
    pub is_block: bool,
    pub selector: Selector,
    pub attributes_class: String,
    pub volume: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[expect(clippy::enum_variant_names, reason = "they are Kubernetes' names")]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub spec: Arc<ClaimSpec>,
    pub phase: ClaimPhase,
    /// The scheduler has chosen this node for its volume to be made for.
    pub selected_node: Option<NodeName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimPhase {
    /// It is yet to be created, so no controller has had its turn.
    New,
    Pending,
    Bound,
    Lost,
    Terminating,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub class: Arc<str>,
    pub labels: Labels,
    pub modes: BTreeSet<AccessMode>,
    pub bytes: i64,
    pub is_block: bool,
    pub attributes_class: String,
    pub claim: Option<ClaimKey>,
    pub phase: VolumePhase,
    /// One of these must match a node's labels, if there is such a list.
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// What counts against a node's limit.
    pub attachment: Option<Attachment>,
    /// It is a file share or a node's own disk, which nothing attaches.
    pub is_only_mounted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumePhase {
    Available,
    Bound,
    /// Its claim was deleted, and a new one of the same name cannot have it.
    Released,
    Terminating,
}

/// What an earlier placement bound a claim to.
#[derive(Clone, Debug)]
pub enum Assumption {
    Volume(Arc<str>),
    /// Its volume is made for this node.
    Provisioned(NodeName),
}

/// A driver, and its name for one volume.
pub type Attachment = (Arc<str>, Arc<str>);

#[derive(Clone, Debug)]
pub struct StorageClass {
    /// `None` if volumes are made by hand.
    pub provisioner: Option<Arc<str>>,
    pub waits_for_consumer: bool,
    /// One of these must match, unless there is none.
    pub topologies: Vec<Selector>,
    /// When it was made, if it is a default class. The newest counts.
    pub default_since: Option<String>,
}

/// A `CSIDriver`.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    pub attaches: bool,
    pub reports_capacity: bool,
}

impl ClaimUse {
    /// Takes one as a pod template has it, and names it for a pod that exists.
    #[must_use]
    pub fn of_existing_pod(&self, pod: &str) -> Self {
        let (name, origin) = (&self.name, self.origin.clone());
        match origin {
            Origin::Named => self.clone(),
            Origin::Template(_) => Self { name: format!("{name}-{pod}").into(), origin },
            Origin::Ephemeral(_) => {
                Self { name: format!("{pod}-{name}").into(), origin: Origin::Named }
            }
        }
    }

    /// The same for a pod that is yet to be made. An ephemeral claim gets a name that no claim can have,
    /// since that of an earlier pod of the same name goes with that pod.
    #[must_use]
    pub fn of_new_pod(&self, pod: &str) -> Self {
        match self.origin {
            Origin::Ephemeral(_) => {
                Self { name: format!("{} of {pod}", self.name).into(), ..self.clone() }
            }
            Origin::Named | Origin::Template(_) => self.of_existing_pod(pod),
        }
    }
}

impl ClaimSpec {
    /// Whether pods on two nodes can mount it at once.
    pub fn is_shareable(&self) -> bool {
        is_shareable(&self.modes)
    }
}

impl Volume {
    /// Whether a claim that is yet to be bound could get it.
    pub fn is_open_to(&self, claim: &ClaimKey) -> bool {
        matches!(self.phase, VolumePhase::Available | VolumePhase::Bound)
            && self.claim.as_ref().is_none_or(|it| it == claim)
    }

    /// Whether it has to be detached from one node before another can have it.
    pub fn is_exclusive(&self, storage: &Storage) -> bool {
        let driver = self.attachment.as_ref().and_then(|(name, _)| storage.drivers.get(name));
        !(self.is_only_mounted || is_shareable(&self.modes)) && driver.is_none_or(|it| it.attaches)
    }
}

fn is_shareable(modes: &BTreeSet<AccessMode>) -> bool {
    modes.contains(&AccessMode::ReadWriteMany) || modes.contains(&AccessMode::ReadOnlyMany)
}

impl Storage {
    /// As the API server stores it.
    pub fn defaulted(&self, spec: &ClaimSpec) -> Arc<ClaimSpec> {
        Arc::new(ClaimSpec {
            class: spec.class.as_ref().or_else(|| self.default_class()).cloned(),
            ..spec.clone()
        })
    }

    pub fn default_class(&self) -> Option<&Arc<str>> {
        let defaults =
            self.classes.iter().filter_map(|(name, it)| Some((it.default_since.as_ref()?, name)));
        defaults.max_by(|a, b| a.0.cmp(b.0).then(b.1.cmp(a.1))).map(|(_, name)| name)
    }
}
