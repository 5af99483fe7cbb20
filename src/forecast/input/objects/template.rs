//! The pod template of an owner or of a manifest.

use serde::Deserialize;
use serde_json::Value;

use crate::forecast::{
    admission::template::PodTemplate,
    input::fields::{Metadata, field},
    pod_spec::claim_template::ClaimTemplate,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimTemplates {
    volume_claim_templates: Vec<ClaimTemplate>,
}

/// The one at a path like `spec.template.`. A pod is its own, at the empty path.
pub fn template_at(object: &Value, path: &str) -> Result<PodTemplate, String> {
    let spec = field(object, &format!("{path}spec"))?;
    let metadata: Metadata = field(object, &format!("{path}metadata"))?;
    let ClaimTemplates { volume_claim_templates } = field(object, "spec")?;
    Ok(PodTemplate::new(metadata.labels(), spec, &volume_claim_templates))
}
