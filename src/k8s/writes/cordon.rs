//! Cordons a node and keeps a note on it, for the `drain` command.

use kube::{
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::{Value, json};

use crate::{
    k8s::{Api, ApiError, Permission},
    model::{BeforeDrain, DRAIN_NOTE},
};

pub async fn cordon(api: &Api, node: &str) -> Result<(), ApiError> {
    patch(api, node, json!({"spec": {"unschedulable": true}})).await
}

/// With no workloads, the annotation is taken off.
pub async fn set_drain_note(
    api: &Api,
    node: &str,
    workloads: &[BeforeDrain],
) -> Result<(), ApiError> {
    let text = (!workloads.is_empty()).then(|| json!(workloads).to_string());
    patch(api, node, json!({"metadata": {"annotations": {DRAIN_NOTE: text}}})).await
}

async fn patch(api: &Api, node: &str, changes: Value) -> Result<(), ApiError> {
    let request =
        Request::new("/api/v1/nodes").patch(node, &PatchParams::default(), &Patch::Merge(changes));
    api.write(Permission::new("patch", "nodes"), request).await.map(drop)
}
