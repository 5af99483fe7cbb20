//! Which volumes a node has yet to let go of.
//!
//! A pod's end does not mean that its volume is detached, and a machine that goes too soon can keep it
//! for six minutes. A Node's `volumesAttached` is cleared before the detach is even asked for, so only
//! the end of the `VolumeAttachment` shows that it is done.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use kube::{
    api::ListParams,
    core::{ObjectMeta, Request},
};
use serde::Deserialize;

use super::{
    Api, ApiError, Collection, Encoding, PAGE_SIZE, Pages,
    decode::{ApiClaim, ApiPodStatus, ApiVolume, ClaimSource},
    reads::{LIST_PODS, read_claim},
};
use crate::model::{NodeName, text::one_line};

const ATTACHMENTS: Collection =
    Collection::of("/apis/storage.k8s.io/v1", "VolumeAttachment", "volumeattachments");

#[derive(Clone, Debug)]
pub struct AttachedVolume {
    name: String,
    pub node: NodeName,
    /// Its `PersistentVolume`. A disk that a pod names itself has none.
    volume: Option<String>,
}

/// The wait for the volumes of nodes whose leaving pods have gone.
#[derive(Clone, Default)]
pub struct VolumeWait {
    /// The [`AttachedVolume::volume`]s of the pods that stay. Their list is costly, so it is made once.
    staying: HashMap<NodeName, BTreeSet<Option<String>>>,
}

#[derive(Deserialize)]
struct ApiAttachment {
    metadata: ObjectMeta,
    spec: AttachmentSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSpec {
    node_name: NodeName,
    source: AttachmentSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<String>,
}

#[derive(Deserialize)]
struct MountingPods {
    items: Option<Vec<MountingPod>>,
}

#[derive(Deserialize)]
struct MountingPod {
    metadata: ObjectMeta,
    spec: MountedVolumes,
    #[serde(default)]
    status: ApiPodStatus,
}

#[derive(Deserialize)]
struct MountedVolumes {
    #[serde(default)]
    volumes: Vec<ApiVolume<ClaimSource>>,
}

impl VolumeWait {
    /// The attachments to these nodes, but for those of the pods that are still there.
    pub async fn awaited(
        &mut self,
        api: &Api,
        nodes: &BTreeSet<NodeName>,
    ) -> Result<Vec<AttachedVolume>, ApiError> {
        let pages =
            Pages::of(api, ATTACHMENTS, ListParams::default().limit(PAGE_SIZE), Encoding::Json);
        let on_nodes = |ApiAttachment { metadata, spec }| {
            let (node, volume) = (spec.node_name, spec.source.persistent_volume_name);
            nodes.contains(&node).then(|| AttachedVolume {
                name: metadata.name.unwrap_or_default(),
                node,
                volume,
            })
        };
        let mut attachments = pages.decode_each(on_nodes).await?;
        for AttachedVolume { node, .. } in &attachments {
            if !self.staying.contains_key(node) {
                self.staying.insert(node.clone(), volumes_in_use(api, node).await?);
            }
        }
        attachments.retain(|it| !self.staying[&it.node].contains(&it.volume));
        Ok(attachments)
    }
}

/// By a consistent list, since a pod that has left must not pass for one that stays.
async fn volumes_in_use(api: &Api, node: &str) -> Result<BTreeSet<Option<String>>, ApiError> {
    let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let list: MountingPods = api.get(LIST_PODS, Request::new("/api/v1/pods").list(&params)).await?;
    let mut in_use = BTreeSet::new();
    for pod in list.items.into_iter().flatten().filter(|it| !it.status.is_finished()) {
        let (namespace, name) =
            (pod.metadata.namespace.unwrap_or_default(), pod.metadata.name.unwrap_or_default());
        for volume in pod.spec.volumes {
            in_use.extend(volume.attaches_disk().then_some(None));
            let ephemeral = volume.ephemeral.map(|_| format!("{name}-{}", volume.name));
            if let Some(claim) =
                volume.persistent_volume_claim.map(|it| it.claim_name).or(ephemeral)
            {
                let bound =
                    read_claim(api, &namespace, &claim).await?.and_then(ApiClaim::into_volume);
                in_use.extend(bound.map(Some));
            }
        }
    }
    Ok(in_use)
}

/// Like `volume pv-1 (VolumeAttachment csi-0a1b)`.
impl fmt::Display for AttachedVolume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let volume =
            self.volume.as_ref().map_or("a pod's own disk".to_owned(), |it| format!("volume {it}"));
        f.write_str(&one_line(&format!("{volume} (VolumeAttachment {})", self.name)))
    }
}
