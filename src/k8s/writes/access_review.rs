//! Asks the API server what this account may do.

use futures::future::try_join_all;
use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};

use super::replace_first::PATCH;
use crate::k8s::{
    Api, ApiError, Permission,
    reads::{GET_CLAIM, GET_DEPLOYMENT, GET_REPLICA_SET, LIST_BUDGETS, LIST_SERVICES},
};

/// What replacing a pod first takes, beyond what removing one does.
pub const TO_REPLACE_FIRST: [Permission; 6] =
    [PATCH, GET_REPLICA_SET, GET_DEPLOYMENT, GET_CLAIM, LIST_SERVICES, LIST_BUDGETS];

/// Those of `wanted` that are not granted in all namespaces.
pub async fn missing(api: &Api, wanted: &[Permission]) -> Result<Vec<Permission>, ApiError> {
    let answers = try_join_all(wanted.iter().map(|&it| is_allowed(api, it))).await?;
    Ok(wanted.iter().zip(answers).filter(|(_, allowed)| !allowed).map(|(it, _)| *it).collect())
}

/// Any account may ask this about itself, and nothing is stored.
async fn is_allowed(api: &Api, action: Permission) -> Result<bool, ApiError> {
    let (resource, subresource) = action.resource.split_once('/').unwrap_or((action.resource, ""));
    let attributes = json!({
        "group": group_of(resource),
        "verb": action.verb,
        "resource": resource,
        "subresource": subresource,
    });
    let body = json!({"spec": {"resourceAttributes": attributes}}).to_string();
    let reviews = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
    let request = reviews.create(&PostParams::default(), body.into());
    let review: Value = api
        .write_and_decode(Permission::new("create", "selfsubjectaccessreviews"), request)
        .await?;
    Ok(review["status"]["allowed"] == true)
}

fn group_of(resource: &str) -> &'static str {
    match resource {
        "deployments" | "replicasets" | "statefulsets" => "apps",
        "poddisruptionbudgets" => "policy",
        "volumeattachments" => "storage.k8s.io",
        _ => "",
    }
}
