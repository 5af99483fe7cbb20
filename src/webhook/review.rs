//! Answers an `AdmissionReview` with the patch that gives a new pod its default tolerations.
//!
//! `kube`'s admission types would keep the whole pod, and demand fields that the answer does not need.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    k8s::ApiToleration,
    model::{Defaults, Toleration},
};

/// About 2,500 ordinary ones. Decoded, a list takes up to 80 times its text.
const MAX_TOLERATION_BYTES: usize = 256 << 10;

/// Why a request is not a review that can be answered.
#[derive(Debug, thiserror::Error)]
pub enum BadReview {
    #[error("not an AdmissionReview: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the review has no pod with readable tolerations")]
    NoPod,
    #[error("the pod's tolerations are larger than {} KiB", MAX_TOLERATION_BYTES >> 10)]
    TooManyTolerations,
}

/// `kube`'s admission types would keep the whole pod, and need fields that no answer depends on.
#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    operation: Option<String>,
    kind: Option<GroupVersionKind>,
    sub_resource: Option<String>,
    #[serde(borrow)]
    object: Option<Object<'a>>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    kind: String,
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(borrow)]
    spec: Option<ReviewedSpec<'a>>,
}

#[derive(Deserialize)]
struct ReviewedSpec<'a> {
    /// They are decoded only once the object is known to be a new pod.
    #[serde(borrow)]
    tolerations: Option<&'a RawValue>,
}

impl ReviewedSpec<'_> {
    fn tolerations(&self) -> Result<Vec<Toleration>, BadReview> {
        let text = self.tolerations.map_or("[]", RawValue::get);
        if text.len() > MAX_TOLERATION_BYTES {
            return Err(BadReview::TooManyTolerations);
        }
        let list: Vec<ApiToleration> = serde_json::from_str(text).map_err(|_| BadReview::NoPod)?;
        Ok(list.into_iter().map(Into::into).collect())
    }
}

/// The reply to the review in `body`. It always allows.
pub fn answer(body: &[u8], defaults: &Defaults) -> Result<Value, BadReview> {
    let Review { request } = serde_json::from_slice(body)?;
    let mut response = json!({"uid": request.uid, "allowed": true});
    let creates_pod = request.operation.as_deref() == Some("CREATE")
        && request.kind.is_none_or(|it| it.kind == "Pod")
        && request.sub_resource.is_none_or(|it| it.is_empty());
    if creates_pod {
        let spec = request.object.and_then(|it| it.spec).ok_or(BadReview::NoPod)?;
        let written = spec.tolerations()?;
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
