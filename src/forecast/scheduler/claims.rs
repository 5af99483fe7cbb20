//! How it stands with each claim of a pod, before any node is looked at.

use std::sync::Arc;

use super::{
    Cluster, PodInfo,
    storage::{
        AccessMode, Assumption, Attachment, Claim, ClaimKey, ClaimPhase, ClaimSpec, ClaimUse,
        Origin, Storage, StorageClass, Volume, VolumePhase,
    },
};
use crate::model::NodeName;

pub struct PodClaim<'a> {
    pub key: ClaimKey,
    pub spec: Arc<ClaimSpec>,
    /// Creating it counts against a quota.
    pub is_new: bool,
    pub binding: ClaimBinding<'a>,
}

pub enum ClaimBinding<'a> {
    Bound(&'a Arc<str>, &'a Volume),
    /// It gets its volume once the pod has a node.
    Waiting {
        name: &'a Arc<str>,
        class: &'a StorageClass,
        selected: Option<&'a NodeName>,
    },
}

/// Why no node can be judged for a claim.
enum ClaimObstacle {
    /// In the scheduler's words.
    Refused(ClaimCheck, String),
    /// A whole sentence.
    Unknown(String),
}

/// In the order in which the scheduler makes them, over all the claims.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClaimCheck {
    ClaimExists,
    ClaimIsUsable,
    ClaimIsBound,
    VolumeExists,
}

/// The claims of one pod.
#[derive(Default)]
pub struct PodClaims<'a> {
    pub claims: Vec<PodClaim<'a>>,
    pub refusal: Option<String>,
    pub doubts: Vec<String>,
}

impl<'a> PodClaims<'a> {
    pub fn of(cluster: &'a Cluster, pod: &PodInfo) -> Self {
        let (mut this, mut refusals) = (Self::default(), Vec::new());
        for used in pod.claims.iter() {
            match PodClaim::of(cluster, &pod.namespace, used) {
                // The scheduler wants a volume for each mention of an unbound claim.
                Ok(claim) => {
                    let is_new = claim.is_new && this.claims.iter().all(|it| it.key != claim.key);
                    this.claims.push(PodClaim { is_new, ..claim });
                }
                Err(ClaimObstacle::Refused(check, words)) => refusals.push((check, words)),
                Err(ClaimObstacle::Unknown(sentence)) => this.doubts.push(sentence),
            }
        }
        this.refusal = refusals.into_iter().min_by_key(|it| it.0).map(|it| it.1);
        this
    }
}

impl<'a> PodClaim<'a> {
    fn of(
        cluster: &'a Cluster,
        namespace: &Arc<str>,
        used: &ClaimUse,
    ) -> Result<Self, ClaimObstacle> {
        let (storage, name) = (cluster.storage(), &used.name);
        let key = (namespace.clone(), name.clone());
        let known = storage.claims.get(&key);
        let Claim { spec, phase, .. } = match (known, &used.origin) {
            (Some(claim), _) => claim.clone(),
            (None, Origin::Template(spec) | Origin::Ephemeral(spec))
                if !storage.mounted.contains(&key) =>
            {
                Claim { spec: spec.clone(), phase: ClaimPhase::New, selected_node: None }
            }
            (None, _) if storage.read_claims && !storage.mounted.contains(&key) => {
                return Err(ClaimObstacle::Refused(
                    ClaimCheck::ClaimExists,
                    format!("persistentvolumeclaim {name:?} not found"),
                ));
            }
            (None, _) => return Err(not_read(&format!("the volume claim {name}"))),
        };
        let assumed = cluster.assumption(&key);
        let binding = match (phase, &spec.volume, assumed) {
            (ClaimPhase::Lost, volume, _) => {
                let volume = volume.as_deref().unwrap_or_default();
                let words = format!(
                    "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}"
                );
                return Err(ClaimObstacle::Refused(ClaimCheck::ClaimIsUsable, words));
            }
            (ClaimPhase::Terminating, ..)
                if matches!(used.origin, Origin::Template(_))
                    && cluster.users(&key).next().is_none() =>
            {
                return Err(ClaimObstacle::Unknown(format!(
                    "The volume claim {name} is being deleted, so it would get a new one, with no data."
                )));
            }
            (ClaimPhase::Terminating, ..) => {
                return Err(ClaimObstacle::Refused(
                    ClaimCheck::ClaimIsUsable,
                    format!("persistentvolumeclaim {name:?} is being deleted"),
                ));
            }
            (ClaimPhase::New, Some(volume), None)
                if storage.volumes.get(volume).is_some_and(|it| !it.is_open_to(&key)) =>
            {
                return Err(not_bound());
            }
            (_, _, Some(Assumption::Volume(volume)))
            | (ClaimPhase::Bound | ClaimPhase::New, Some(volume), _) => bound(storage, volume)?,
            (_, Some(_), _) => return Err(not_bound()),
            (_, None, assumed) => {
                let selected = match assumed {
                    Some(Assumption::Provisioned(node)) => {
                        Some(node).filter(|_| !spec.is_shareable())
                    }
                    _ => known.and_then(|it| it.selected_node.as_ref()),
                };
                unbound(cluster, &key, &spec, phase, selected)?
            }
        };
        Ok(Self { is_new: phase == ClaimPhase::New && assumed.is_none(), key, spec, binding })
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.spec.modes.contains(&AccessMode::ReadWriteOncePod)
    }

    pub fn attachment(&self) -> Option<Attachment> {
        match &self.binding {
            ClaimBinding::Bound(_, volume) => volume.attachment.clone(),
            ClaimBinding::Waiting { class, .. } => attachment_by_class(class, &self.key),
        }
    }
}

/// A volume that is not there counts for its class's driver.
fn attachment_by_class(class: &StorageClass, (namespace, name): &ClaimKey) -> Option<Attachment> {
    Some((class.provisioner.clone()?, format!("{namespace}/{name}").into()))
}

fn not_bound() -> ClaimObstacle {
    let words = "pod has unbound immediate PersistentVolumeClaims";
    ClaimObstacle::Refused(ClaimCheck::ClaimIsBound, words.to_owned())
}

fn not_read(what: &str) -> ClaimObstacle {
    ClaimObstacle::Unknown(format!("Not read: {what}."))
}

fn bound<'a>(storage: &'a Storage, name: &str) -> Result<ClaimBinding<'a>, ClaimObstacle> {
    match storage.volumes.get_key_value(name) {
        Some((name, volume)) => Ok(ClaimBinding::Bound(name, volume)),
        None if storage.read_volumes => Err(ClaimObstacle::Refused(
            ClaimCheck::VolumeExists,
            format!("persistentvolume {name:?} not found"),
        )),
        None => Err(not_read(&format!("the PersistentVolume {name}"))),
    }
}

fn unbound<'a>(
    cluster: &'a Cluster,
    key: &ClaimKey,
    spec: &ClaimSpec,
    phase: ClaimPhase,
    selected: Option<&'a NodeName>,
) -> Result<ClaimBinding<'a>, ClaimObstacle> {
    let (storage, claim) = (cluster.storage(), &key.1);
    let name = spec.class.as_ref().or_else(|| storage.default_class());
    let class = name.and_then(|it| storage.classes.get_key_value(it));
    match class {
        Some((name, class)) if class.waits_for_consumer => {
            let driver = class.provisioner.as_ref().and_then(|it| storage.drivers.get(it));
            if driver.is_some_and(|it| it.reports_capacity) {
                let what =
                    format!("the free storage that the driver of the volume claim {claim} reports");
                return Err(ClaimObstacle::Unknown(format!("Not modelled: {what}.")));
            }
            if class.provisioner.is_none() && !storage.read_volumes && storage.volumes.is_empty() {
                return Err(not_read(&format!(
                    "the PersistentVolumes for the volume claim {claim}"
                )));
            }
            return Ok(ClaimBinding::Waiting { name, class, selected });
        }
        None if !storage.read_classes && name.is_none_or(|it| !it.is_empty()) => {
            return Err(not_read(&format!("the StorageClass of the volume claim {claim}")));
        }
        _ if phase != ClaimPhase::New && storage.has_new_supply => {
            return Err(ClaimObstacle::Unknown(format!(
                "Not modelled: whether the manifests bring what the volume claim {claim} waits for."
            )));
        }
        _ if phase != ClaimPhase::New => return Err(not_bound()),
        _ => {}
    }
    // The volume controller binds it at once, with no thought of the pod.
    let free = cluster.volumes_for(key, spec, name.map_or("", |it| it)).next();
    match (free, class.and_then(|(_, it)| it.provisioner.as_ref())) {
        (Some((name, volume)), _) => Ok(ClaimBinding::Bound(name, volume)),
        (None, Some(provisioner)) => Err(ClaimObstacle::Unknown(format!(
            "Not modelled: where {provisioner} makes the volume for the volume claim {claim}, which does not wait for its pod."
        ))),
        (None, None) if storage.read_volumes => Err(not_bound()),
        (None, None) => {
            Err(not_read(&format!("the PersistentVolumes for the volume claim {claim}")))
        }
    }
}

impl Cluster {
    /// What a pod on a node counts against its limits, even by a claim that no new pod could use.
    pub(super) fn attachments_of(&self, pod: &PodInfo) -> Vec<Attachment> {
        let storage = self.storage();
        let of_unusable = |key: ClaimKey| {
            let spec = &storage.claims.get(&key)?.spec;
            match spec.volume.as_ref().and_then(|it| storage.volumes.get(it)) {
                Some(volume) => volume.attachment.clone(),
                None => attachment_by_class(storage.classes.get(spec.class.as_ref()?)?, &key),
            }
        };
        let attachment = |used: &ClaimUse| match PodClaim::of(self, &pod.namespace, used) {
            Ok(claim) => claim.attachment(),
            Err(_) => of_unusable((pod.namespace.clone(), used.name.clone())),
        };
        pod.claims.iter().filter_map(attachment).collect()
    }

    /// The volumes that could serve a claim, best first. One that is reserved for it is the only one.
    pub(super) fn volumes_for<'a>(
        &'a self,
        key: &ClaimKey,
        spec: &ClaimSpec,
        class: &str,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Volume)> + use<'a> {
        let is_suitable = |it: &Volume| {
            *it.class == *class
                && it.bytes >= spec.bytes
                && (it.is_block, &it.attributes_class) == (spec.is_block, &spec.attributes_class)
                && it.is_open_to(key)
        };
        let is_free = |name: &str, it: &Volume| {
            it.claim.is_none()
                && it.phase == VolumePhase::Available
                && spec.selector.matches(&it.labels)
                && spec.modes.is_subset(&it.modes)
                && !self.is_taken(name)
        };
        let suitable = || self.storage().volumes.iter().filter(|(_, it)| is_suitable(it));
        let mut found: Vec<_> = match suitable().find(|(_, it)| it.claim.as_ref() == Some(key)) {
            Some(reserved) => vec![reserved],
            None => suitable().filter(|(name, it)| is_free(name, it)).collect(),
        };
        found.sort_by_key(|(_, it)| it.bytes);
        found.into_iter()
    }
}
