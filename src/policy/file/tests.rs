use std::{env, fs};

use schemars::{generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;
use testbed::manifests::project_file;

use super::*;
use crate::process::policy_file;

/// A field may be left out, but not left empty.
fn forbid_null(schema: &mut schemars::Schema) {
    schema.remove("default");
    if let Some(Value::Array(mut choices)) = schema.remove("anyOf") {
        schema.ensure_object().append(choices[0].as_object_mut().unwrap());
    }
    if let Some(first) = schema.get("type").and_then(|it| it.get(0)).cloned() {
        schema.insert("type".into(), first);
    }
}

#[test]
fn the_shipped_schema_is_that_of_the_types() {
    let mut settings = SchemaSettings::draft07();
    settings.transforms.insert(0, Box::new(RecursiveTransform(forbid_null)));
    let schema = settings.into_generator().into_root_schema_for::<Document>();
    let (file, text) =
        (project_file("manifests/policy/schema.json"), format!("{:#}\n", schema.as_value()));
    if env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&file, &text).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == text, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn the_shipped_policies_are_valid_and_get_no_warning() {
    for (path, rules) in [("manifests/base/policy.yaml", 0), ("manifests/policy/example.yaml", 6)] {
        let file = policy_file::read(&project_file(path)).unwrap();
        assert_eq!((file.policy.written().len(), file.warnings), (rules, vec![]));
    }
}

#[test]
fn the_examples_of_the_manual_are_valid() {
    let pages = ["docs/policy.md", "docs/maintenance.md"];
    let page = pages.map(|it| fs::read_to_string(project_file(it)).unwrap()).concat();
    let examples: Vec<_> =
        page.split("```yaml\n").skip(1).filter_map(|it| it.split("```").next()).collect();
    assert!(examples.len() > 4);
    for example in examples {
        let head = if example.starts_with('-') {
            "apiVersion: taint-evictor/v1\nkind: Policy\nrules:\n"
        } else {
            ""
        };
        let file = PolicyFile::parse("page".as_ref(), format!("{head}{example}").into()).unwrap();
        assert_eq!(file.warnings, [""; 0]);
    }
}
