//! Asks the API server whether this account may do what replacing first takes.

use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};

use super::replace_first::PATCH;
use crate::k8s::{
    Api, ApiError, Permission,
    reads::{GET_CLAIM, GET_DEPLOYMENT, GET_REPLICA_SET, LIST_BUDGETS, LIST_SERVICES},
};

/// Each with its API group.
const NEEDED: [(&str, Permission); 6] = [
    ("", PATCH),
    ("apps", GET_REPLICA_SET),
    ("apps", GET_DEPLOYMENT),
    ("", GET_CLAIM),
    ("", LIST_SERVICES),
    ("policy", LIST_BUDGETS),
];

/// The first right that is not granted in all namespaces.
pub async fn missing_right(api: &Api) -> Result<Option<Permission>, ApiError> {
    for (group, action) in NEEDED {
        if !is_allowed(api, group, action).await? {
            return Ok(Some(action));
        }
    }
    Ok(None)
}

/// Any account may ask this about itself, and nothing is stored.
async fn is_allowed(api: &Api, group: &str, action: Permission) -> Result<bool, ApiError> {
    let attributes = json!({"group": group, "verb": action.verb, "resource": action.resource});
    let body = json!({"spec": {"resourceAttributes": attributes}}).to_string();
    let reviews = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
    let request = reviews.create(&PostParams::default(), body.into());
    let review: Value = api
        .write_and_decode(Permission::new("create", "selfsubjectaccessreviews"), request)
        .await?;
    Ok(review["status"]["allowed"] == true)
}
