//! Answers an `AdmissionReview` with the patch that gives a new pod its default tolerations.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    domain::{model::Toleration, rules::Defaults},
    k8s::ApiPod,
};

/// Why a request is not a review that can be answered.
#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("not an AdmissionReview: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the review has no pod with readable tolerations")]
    NoPod,
}

#[derive(Deserialize)]
struct Review<T> {
    request: T,
}

/// What a review is about. Its object is decoded only once that is known to be a new pod.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    uid: String,
    operation: Option<String>,
    kind: Option<Kind>,
    sub_resource: Option<String>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct Object {
    object: Option<ApiPod>,
}

/// The reply to the review in `body`. It always allows.
pub fn answer(body: &[u8], defaults: &Defaults) -> Result<Value, BadReview> {
    let subject = serde_json::from_slice::<Review<Subject>>(body)?.request;
    let mut response = json!({"uid": subject.uid, "allowed": true});
    let creates_pod = subject.operation.as_deref() == Some("CREATE")
        && subject.kind.is_none_or(|it| it.kind == "Pod")
        && subject.sub_resource.is_none_or(|it| it.is_empty());
    if creates_pod {
        let pod = serde_json::from_slice::<Review<Object>>(body)?.request.object;
        let written = pod.and_then(ApiPod::into_tolerations).ok_or(BadReview::NoPod)?;
        let steps = patch(&written, &defaults.apply(&written));
        if !steps.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(Value::from(steps).to_string()).into();
        }
    }
    Ok(json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": response,
    }))
}

/// The JSON Patch from `written` to `wanted`. It leaves alone whatever the model does not decode.
fn patch(written: &[Toleration], wanted: &[Toleration]) -> Vec<Value> {
    let mut steps = Vec::new();
    if written.is_empty() {
        steps.push(json!({"op": "add", "path": "/spec/tolerations", "value": []}));
    }
    for (index, toleration) in wanted.iter().enumerate() {
        match written.get(index) {
            Some(old) if old == toleration => {}
            Some(_) => steps.push(json!({
                "op": "replace",
                "path": format!("/spec/tolerations/{index}/tolerationSeconds"),
                "value": toleration.seconds,
            })),
            None => steps.push(json!({
                "op": "add",
                "path": "/spec/tolerations/-",
                "value": {
                    "key": toleration.key,
                    "operator": "Exists",
                    "effect": "NoExecute",
                    "tolerationSeconds": toleration.seconds,
                },
            })),
        }
    }
    steps
}
