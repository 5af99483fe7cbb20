//! A snapshot that is a directory: a dump, a troubleshoot.sh bundle or a must-gather.

use std::fs;

use serde_json::{Value, json};
use testbed::{
    objects::{budget, yaml},
    snapshots::{cores, documents, node, running, with, workload},
};

use crate::snapshot_dir::SnapshotDir;

const PLAN: &str = "plan --node=a --taint=k:NoExecute -o=json";

/// `b` has room for `web-1` only if `api-1` counts once.
fn objects() -> [Value; 5] {
    let pod = |name, node| running(name, node, "ReplicaSet", &cores("2"));
    [node("a", ""), node("b", ""), pod("web-1", "a"), pod("api-1", "b"), budget("web", "web")]
}

fn list(kind: &str, items: &[Value]) -> Value {
    json!({"kind": format!("{kind}List"), "apiVersion": "v1", "metadata": {}, "items": items})
}

fn bundle(files: &[(&str, String)]) -> SnapshotDir {
    let dir = SnapshotDir::with(&objects());
    for (name, text) in files {
        let path = dir.0.path().join("bundle").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

/// What it says on standard error, given that its plan is that of the one clean file.
#[track_caller]
fn warnings(dir: &SnapshotDir, path: &str) -> String {
    let (read, clean) = (dir.run(&format!("{PLAN} --snapshot={path}")), dir.run(PLAN).out);
    assert!(clean.contains("Fits") && clean.contains("TimesOut"));
    assert_eq!(read.out, clean, "{}", read.err);
    read.err
}

#[test]
fn a_support_bundle_reads_like_one_clean_file() {
    let [a, b, web, api, budget] = objects();
    let volume_node = with(node("a", ""), "apiVersion: storage.example.com/v1");
    let dir = bundle(&[
        (
            "analysis.json",
            json!([{"involvedObject": {"apiVersion": "v1", "kind": "Pod"}}]).to_string(),
        ),
        ("cluster-info/cluster_version.json", json!({"info": {"major": "1"}}).to_string()),
        (
            "cluster-resources/custom-resource-definitions.json",
            json!({"items": [{"metadata": {}}]}).to_string(),
        ),
        (
            "cluster-resources/custom-resources/nodes.example.com/default.yaml",
            documents(&[json!([volume_node])]) + "- address: ***HIDDEN***\n",
        ),
        ("cluster-resources/jobs/default.json", list("Job", &[]).to_string()),
        ("cluster-resources/nodes.json", format!("{:#}", list("Node", &[a, b]))),
        (
            "cluster-resources/pod-disruption-budgets/default.json",
            list("PodDisruptionBudget", &[budget]).to_string(),
        ),
        (
            "cluster-resources/pods/default.json",
            list("Pod", &[with(web, "kind: null"), api]).to_string(),
        ),
        ("cluster-resources/pods/logs/default/web-1/main.log", "{ not read".into()),
        ("cluster-resources/pvs-errors.json", json!(["forbidden"]).to_string()),
        (
            "cluster-resources/resources.json",
            json!([{"kind": "APIResourceList", "apiVersion": "v1"}]).to_string(),
        ),
        ("host/curl.json", "curl: (7) Failed: to: connect".into()),
        ("host/empty.json", String::new()),
    ]);
    assert_eq!(
        warnings(&dir, "bundle"),
        "warning: passed over 7 files with no Kubernetes object: analysis.json, cluster-info/cluster_version.json, \
         cluster-resources/custom-resource-definitions.json and 4 more\n"
    );
    assert_eq!(warnings(&dir, "bundle/cluster-resources/").lines().count(), 1);
}

#[test]
fn an_object_that_a_must_gather_has_twice_counts_once() {
    let [a, b, web, api, budget] = objects();
    let one = |object: &Value| format!("---\n{}", documents(std::slice::from_ref(object)));
    let dir = bundle(&[
        ("image/cluster-scoped-resources/core/nodes/a.yaml", one(&a)),
        ("image/cluster-scoped-resources/core/nodes/b.yaml", one(&b)),
        ("image/namespaces/default/core/pods.yaml", one(&list("Pod", &[web.clone(), api.clone()]))),
        ("image/namespaces/default/pods/api-1/api-1.yaml", one(&api)),
        ("image/namespaces/default/pods/web-1/web-1.yaml", one(&web)),
        (
            "image/namespaces/default/policy/poddisruptionbudgets.yaml",
            one(&list("PodDisruptionBudget", &[budget])),
        ),
    ]);
    assert_eq!(warnings(&dir, "bundle"), "");
}

#[test]
fn a_file_of_objects_that_is_cut_short_does_not_pass_for_other_data() {
    let [a, _, web, ..] = objects();
    let (json, yaml) =
        (list("Pod", std::slice::from_ref(&web)).to_string(), documents(&[list("Pod", &[web])]));
    for (name, text, cause) in [
        ("pods/default.json", &json[..60], "not JSON"),
        ("pods/default.yaml", yaml.split("\nkind: PodList").next().unwrap(), "cut short"),
    ] {
        let dir = bundle(&[("nodes.json", a.to_string()), (name, text.to_owned())]);
        dir.refuses("plan --snapshot=bundle", 1, &[name, cause]);
    }
}

#[test]
fn an_older_bundle_has_the_kinds_only_in_the_names_of_its_files() {
    let [a, b, web, api, budget] = objects().map(|it| with(it, "kind: null, apiVersion: null"));
    let mut files = vec![
        ("cluster-resources/nodes.json", json!([a, b]).to_string()),
        ("cluster-resources/pods/default.json", json!([web, api]).to_string()),
        (
            "cluster-resources/pod-disruption-budgets/default.json",
            json!({"items": [budget]}).to_string(),
        ),
    ];
    assert_eq!(warnings(&bundle(&files), "bundle"), "");
    let limits = yaml(
        "[{metadata: {name: small, namespace: default}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}]",
    );
    let limited = [("cluster-resources/limitranges/default.json", limits.to_string())];
    let dir = bundle(&[&files[..], &limited].concat());
    let printed = dir.run(&format!("{PLAN} --snapshot=bundle"));
    assert!(printed.err.is_empty() && printed.out.contains("LimitRange"), "{}", printed.out);
    files.pop();
    assert!(bundle(&files).run("plan --snapshot=bundle").err.contains("this snapshot has no PDB"));
    files[1].1.truncate(30);
    bundle(&files).refuses("plan --snapshot=bundle", 1, &["pods/default.json"]);
}

#[test]
fn of_two_snapshots_the_nearer_counts_and_a_warning_says_so() {
    let mut old = objects();
    old[2]["spec"]["nodeName"] = "b".into();
    let dir =
        bundle(&[("old/snapshot.yaml", documents(&old)), ("snapshot.yaml", documents(&objects()))]);
    assert!(
        warnings(&dir, "bundle")
            .contains("Pod default/web-1 is there twice, and the copies differ")
    );
}

#[test]
fn two_snapshots_are_noticed_even_if_no_pod_has_moved() {
    let web = |replicas| {
        with(workload("Deployment", "web", ""), &format!("spec: {{replicas: {replicas}}}"))
    };
    for (now, before, name) in [
        (vec![], node("a", "spec: {unschedulable: true}"), "Node a"),
        (vec![], node("a", "metadata: {resourceVersion: '7'}"), "Node a"),
        (vec![web(1)], web(2), "Deployment default/web"),
    ] {
        let now = documents(&[&objects()[..], &now].concat());
        let dir = bundle(&[("old/all.yaml", documents(&[before])), ("all.yaml", now)]);
        let said = dir.run("plan --snapshot=bundle").err;
        assert!(said.contains(&format!("{name} is there twice")), "{said}");
    }
}
