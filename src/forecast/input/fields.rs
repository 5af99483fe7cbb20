//! What all kinds have in common, and errors that name the object and the field.

use std::collections::BTreeMap;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::model::Labels;

/// The kinds that are read, and the rest of the groups `apps`, `batch` and `policy`.
const KINDS: [&str; 14] = [
    "ControllerRevision",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Eviction",
    "Job",
    "Namespace",
    "Node",
    "Pod",
    "PodDisruptionBudget",
    "PriorityClass",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
}

impl Metadata {
    pub fn name(&self) -> Result<&str, String> {
        let name = self.name.as_deref().or(self.generate_name.as_deref());
        name.filter(|it| !it.is_empty()).ok_or_else(|| "metadata.name is missing".to_owned())
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(default)
    }

    pub fn labels(&self) -> Labels {
        self.labels.iter().collect()
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Decodes the part of `object` at a path like `spec.template`. An absent part is an empty one.
pub fn field<T: DeserializeOwned>(object: &Value, path: &str) -> Result<T, String> {
    let steps = path.split('.').filter(|it| !it.is_empty());
    part(steps.fold(object, |part, step| &part[step]), path)
}

/// The same for a part that has been taken out of its object.
pub fn part<T: DeserializeOwned>(part: &Value, path: &str) -> Result<T, String> {
    #[cfg(test)]
    super::fields_read::record::<T>(path);
    let empty = Value::Object(serde_json::Map::new());
    let part = if part.is_null() { &empty } else { part };
    // Tracking the path is slow, so that is done only to word an error.
    T::deserialize(part).or_else(|_| serde_path_to_error::deserialize(part)).map_err(|error| {
        let (inner, cause) = (error.path().to_string(), error.inner().to_string());
        let place = format!("{path}.{inner}");
        let advice = if cause.ends_with("expected a string") { "; put it in quotes" } else { "" };
        format!("{}: {cause}{advice}", place.trim_matches('.'))
    })
}

/// The kind, unless it belongs to an extension that has only borrowed the name. A kind that is
/// misspelt is an error, or its pods would go missing without a word.
pub fn built_in_kind<'a>(kind: &'a str, object: &Value) -> Result<Option<&'a str>, String> {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    if !is_built_in(version) {
        return Ok(None);
    }
    let is_suspect = matches!(version, "apps/v1" | "batch/v1" | "policy/v1")
        || !kind.chars().all(|c| c.is_ascii_alphanumeric())
        || KINDS.iter().any(|it| it.eq_ignore_ascii_case(kind));
    if is_suspect && !KINDS.contains(&kind) {
        return Err(format!("Kubernetes has no kind {kind:?}"));
    }
    Ok(Some(kind))
}

/// Whether this is one of Kubernetes' own groups that are read here.
pub fn is_built_in(api_version: &str) -> bool {
    let group = api_version.split_once('/').map(|it| it.0);
    matches!(
        group,
        None | Some(
            "apps"
                | "batch"
                | "extensions"
                | "policy"
                | "resource.k8s.io"
                | "scheduling.k8s.io"
                | "storage.k8s.io"
        )
    )
}

/// Runs `decode` on the object without its null fields, which Kubernetes takes for absent. An error
/// is given the object's kind and name.
pub fn decoding(
    kind: &str,
    mut object: Value,
    decode: impl FnOnce(&mut Value) -> Result<(), String>,
) -> Result<(), String> {
    drop_nulls(&mut object);
    decode(&mut object).map_err(|cause| format!("{}: {cause}", title_of(kind, &object)))
}

/// How a message names the object, like `Pod default/web` or `Node a`.
pub fn title_of(kind: &str, object: &Value) -> String {
    let part = |name: &str| object["metadata"][name].as_str();
    match (part("namespace"), part("name")) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => kind.to_owned(),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if fields.values().any(Value::is_null) {
                fields.retain(|_, it| !it.is_null());
            }
            for (key, field) in fields {
                match (key.as_str(), field) {
                    // A label with no value is there all the same, and empty.
                    ("labels" | "matchLabels" | "nodeSelector", Value::Object(labels)) => {
                        labels
                            .values_mut()
                            .filter(|it| it.is_null())
                            .for_each(|it| *it = "".into());
                    }
                    (_, other) => drop_nulls(other),
                }
            }
        }
        Value::Array(values) => values.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
