//! A volume claim as it is written, on its own or as a template.

use std::{collections::BTreeSet, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::amounts::ResourceRequirements;
use crate::{
    forecast::scheduler::{AccessMode, ClaimSpec},
    model::written_selector::ApiSelector,
};

/// It comes before `storageClassName`.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// A claim, or the template of one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    metadata: ClaimMetadata,
    spec: WireClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimMetadata {
    name: String,
    annotations: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClaimSpec {
    access_modes: BTreeSet<AccessMode>,
    resources: ResourceRequirements,
    selector: Option<ApiSelector>,
    storage_class_name: Option<String>,
    volume_attributes_class_name: String,
    volume_mode: String,
    volume_name: String,
}

impl ClaimTemplate {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn spec(&self) -> Arc<ClaimSpec> {
        let spec = &self.spec;
        let class = self.metadata.annotations[CLASS_ANNOTATION].as_str();
        Arc::new(ClaimSpec {
            class: class.or(spec.storage_class_name.as_deref()).map(Arc::from),
            modes: spec.access_modes.clone(),
            bytes: spec.resources.requests.storage_bytes(),
            is_block: spec.volume_mode == "Block",
            selector: spec.selector.clone().map(|it| it.0).unwrap_or_default(),
            attributes_class: spec.volume_attributes_class_name.clone(),
            volume: Some(&*spec.volume_name).filter(|it| !it.is_empty()).map(Arc::from),
        })
    }
}
