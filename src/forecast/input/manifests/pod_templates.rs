//! Finds the pod templates in an object of a kind that is not known.

use serde_json::{Value, json};

/// Where a kind has its pod template.
#[derive(Clone, Copy)]
pub struct TemplatePlace {
    /// The path of the object that holds the template and the counts.
    pub parent: &'static str,
    pub key: &'static str,
}

pub const IN_SPEC: TemplatePlace = TemplatePlace { parent: "spec", key: "template" };
pub const IN_JOB_TEMPLATE: TemplatePlace =
    TemplatePlace { parent: "spec.jobTemplate.spec", key: "template" };

const PLACES: [TemplatePlace; 4] = [
    IN_SPEC,
    IN_JOB_TEMPLATE,
    TemplatePlace { parent: "spec", key: "podTemplate" },
    TemplatePlace { parent: "spec.jobTargetRef", key: "template" },
];

/// Whether objects of this kind are patterns for others, and run nothing themselves.
pub fn is_pattern(kind: &str) -> bool {
    kind.ends_with("Template") || kind.ends_with("Runtime")
}

/// The one of [`PLACES`] at which it has a template.
pub fn usual_place(object: &Value) -> Option<TemplatePlace> {
    PLACES.into_iter().find(|&TemplatePlace { parent, key }| {
        let template = &parent.split('.').fold(object, |it, step| &it[step])[key];
        !template["spec"]["containers"][0].is_null()
    })
}

/// Each template that lies deeper, as a workload of its own with the object's name. It has as many
/// replicas as the counts above it multiply to, numbered on from those of the one before.
pub fn parts(object: &Value) -> Vec<Value> {
    let (mut found, mut start) = (Vec::new(), 0_u32);
    search(&object["spec"], 1, &mut found);
    let workload = |(template, replicas): (&Value, u32)| {
        let spec =
            json!({"replicas": replicas, "ordinals": {"start": start}, "template": template});
        start = start.saturating_add(replicas);
        json!({"metadata": object["metadata"], "spec": spec})
    };
    found.into_iter().map(workload).collect()
}

fn search<'a>(value: &'a Value, times: u32, found: &mut Vec<(&'a Value, u32)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|it| search(it, times, found)),
        // An embedded object is made elsewhere or later, if ever. What a size counts is anyone's guess.
        Value::Object(fields) if !(fields.contains_key("kind") || value["size"].is_number()) => {
            let count = ["replicas", "parallelism"].iter().find_map(|&it| value[it].as_u64());
            let count = count.map_or(1, |it| it.try_into().unwrap_or(u32::MAX));
            let times = if value["suspend"] == true { 0 } else { times.saturating_mul(count) };
            // A policy's rules are patterns for pods.
            for (key, field) in fields.iter().filter(|it| it.0 != "rules") {
                if (key == "template" || key.ends_with("Template")) && is_whole(field) {
                    found.push((field, times));
                } else {
                    search(field, times, found);
                }
            }
        }
        _ => {}
    }
}

/// One with no image is a patch for pods that an operator makes up.
fn is_whole(template: &Value) -> bool {
    template["spec"]["containers"][0]["image"].is_string()
}
