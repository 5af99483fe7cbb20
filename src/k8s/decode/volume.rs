//! A volume of a pod or of a pod template.

use serde::{Deserialize, de::IgnoredAny};

/// An entry of `spec.volumes`. `Claim` and `Ephemeral` are what is read of those two sources: by
/// default, only that they are there.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiVolume<Claim = IgnoredAny, Ephemeral = IgnoredAny> {
    #[serde(default)]
    pub name: String,
    pub persistent_volume_claim: Option<Claim>,
    pub ephemeral: Option<Ephemeral>,
    pub(super) aws_elastic_block_store: Option<IgnoredAny>,
    pub(super) azure_disk: Option<IgnoredAny>,
    pub(super) cinder: Option<IgnoredAny>,
    pub(super) gce_persistent_disk: Option<IgnoredAny>,
    pub(super) iscsi: Option<IgnoredAny>,
    pub(super) portworx_volume: Option<IgnoredAny>,
    pub(super) rbd: Option<IgnoredAny>,
    pub(super) vsphere_volume: Option<IgnoredAny>,
}

/// A volume's `persistentVolumeClaim`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
}

impl<Claim, Ephemeral> ApiVolume<Claim, Ephemeral> {
    pub fn mounts_claim(&self) -> bool {
        self.persistent_volume_claim.is_some() || self.ephemeral.is_some()
    }

    /// Whether it attaches a disk with no claim.
    pub fn attaches_disk(&self) -> bool {
        let disks = [
            self.aws_elastic_block_store,
            self.azure_disk,
            self.cinder,
            self.gce_persistent_disk,
            self.iscsi,
            self.portworx_volume,
            self.rbd,
            self.vsphere_volume,
        ];
        disks.iter().any(Option::is_some)
    }
}
