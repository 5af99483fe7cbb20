//! A Namespace, as the API server sends it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

use crate::model::Labels;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Namespace)]
pub struct ApiNamespace {
    metadata: ObjectMeta,
}

impl ApiNamespace {
    /// Its name and its labels.
    pub fn into_model(self) -> Option<(Arc<str>, Labels)> {
        Some((self.metadata.name?.into(), self.metadata.labels.unwrap_or_default().into()))
    }
}
