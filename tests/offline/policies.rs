//! `policy check`, and `plan` with a policy.

use serde_json::{Value, json};
use testbed::{
    manifests::project_file,
    objects::budget,
    snapshots::{Printed, node, running, with},
};

use crate::snapshot_dir::SnapshotDir;

const SAMPLE: &str = include_str!("../cases/policy-v1.yaml");
const HEAD: &str = "apiVersion: taint-evictor/v1\nkind: Policy\n";

fn objects() -> Vec<Value> {
    let claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    let pod = |name, spec, metadata: &str| {
        with(running(name, "n", "ReplicaSet", spec), &format!("metadata: {metadata}"))
    };
    let namespace = |name, labels| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    vec![
        node("n", "metadata: {labels: {pool: spot}}"),
        // Were every node down, there would be no failover.
        node("closed", "spec: {unschedulable: true}"),
        pod("pg-0", claim, "{namespace: db}"),
        pod("pg-1", claim, "{namespace: db}"),
        pod(
            "job",
            "terminationGracePeriodSeconds: 10",
            "{labels: {job: a}, annotations: {karpenter.sh/do-not-disrupt: 'true'}}",
        ),
        pod("old", "", "{namespace: kept}"),
        pod("web", "", "{}"),
        with(budget("pg", "pg"), "metadata: {namespace: db}"),
        namespace("db", json!({})),
        namespace("default", json!({})),
        namespace("kept", json!({"keep": "true"})),
    ]
}

fn plan(dir: &SnapshotDir, change: &str) -> Vec<String> {
    let columns = ["/name", "/afterSeconds", "/heldUntilSeconds", "/rule"];
    let mut rows = dir.rows(&format!("plan --node=n {change} --policy=policy.yaml"), &columns);
    rows.sort();
    rows
}

#[test]
fn a_stored_policy_gives_the_same_plan_however_it_was_saved() {
    let dir = SnapshotDir::with(&objects());
    let utf16: Vec<u8> =
        format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_json = format!("{:#}", testbed::objects::yaml(SAMPLE))
        .replace("  ", "\t")
        .replace("\"keep\": true", "\"keep\": \"true\"");
    let texts = [
        SAMPLE.into(),
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
        format!("---\n{SAMPLE}---\n"),
        as_json,
    ];
    let table = [
        (
            "--taint=k:NoExecute",
            ["job 0 - batch", "pg-0 0 3600 databases", "pg-1 0 4200 databases", "web 0 - -"],
        ),
        (
            "--taint=example.com/spot-a:NoExecute",
            [
                "job 0 110 batch, spot",
                "pg-0 0 90 databases, spot",
                "pg-1 0 90 databases, spot",
                "web 0 - -",
            ],
        ),
        (
            "--taint=start-up:NoExecute",
            [
                "job 0 - batch",
                "pg-0 90 3690 slow, databases",
                "pg-1 90 4290 slow, databases",
                "web 0 - -",
            ],
        ),
        (
            "--condition=Ready=Unknown",
            ["job 300 - -", "pg-0 900 - databases", "pg-1 900 - databases", "web 300 - -"],
        ),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        dir.write("policy.yaml", bytes);
        for (change, [job, first, second, web]) in table {
            assert_eq!(plan(&dir, change), [job, "old - - pilot", first, second, web], "{change}");
        }
    }
    let table = dir.run("plan --node=n --taint=k:NoExecute --policy=policy.yaml").out;
    assert!(
        table.contains("  RULE  ") && table.contains("karpenter.sh/do-not-disrupt  batch"),
        "{table}"
    );
}

#[test]
fn the_built_in_rules_apply_only_with_a_policy() {
    let dir = SnapshotDir::with(&objects());
    dir.write("policy.yaml", format!("{HEAD}rules: []"));
    let change = "--taint=aws-node-termination-handler/spot-itn:NoExecute";
    assert!(plan(&dir, change).contains(&"pg-0 0 90 built-in/aws-spot".into()));
    let without =
        dir.rows(&format!("plan --node=n {change}"), &["/name", "/heldUntilSeconds", "/rule"]);
    assert!(without.contains(&"pg-0 600 -".into()), "{without:?}");
}

#[test]
fn a_plan_does_not_guess_the_labels_of_a_namespace() {
    let dir = SnapshotDir::with(&objects()[..10]);
    dir.write("policy.yaml", SAMPLE);
    dir.refuses("plan --policy=policy.yaml", 1, &["\"pilot\"", "lacks the Namespace \"kept\""]);
}

#[test]
fn check_passes_a_valid_file_and_warns_of_a_rule_that_is_of_no_effect() {
    let dir = SnapshotDir::with(&[]);
    dir.write(
        "p.yaml",
        format!("{HEAD}rules:\n- {{name: a, settle: 1s}}\n- {{name: b, settle: 2s}}"),
    );
    let Printed { code, out, err } = dir.run("policy check p.yaml");
    assert_eq!((code, &*out), (0, "p.yaml: valid, with 2 rules.\n"));
    assert!(
        err.starts_with("warning: p.yaml, line 5: rule \"b\" can never take effect: rule \"a\""),
        "{err}"
    );
}

#[test]
fn an_error_gives_the_place_and_the_cause() {
    let dir = SnapshotDir::with(&[]);
    let table = [
        ("pdbTimout: 1m", "did you mean \"pdbTimeout\"?"),
        ("honourOptOuts: true", "did you mean \"honorOptOuts\"?"),
        ("match: {namespace: [a]}", "did you mean \"namespaces\"?"),
        ("match: {podSelector: {app: web}}", "the fields here are matchLabels, matchExpressions"),
        ("match:", "no value"),
        ("match: {podSelector: }", "no value"),
        ("match: {taints: []}", "list is empty"),
        ("match: {taints: ['k=v:NoExecute']}", "with no value or effect"),
        ("match: {taints: ['a*b']}", "only at its end"),
        ("match: {namespaces: [DB]}", "lower-case"),
        ("match: {ownerKinds: [statefulset]}", "like StatefulSet"),
        ("match: {ownerKinds: []}", "list is empty"),
        ("match: {nodeSelector: {matchLabels: {a=b: c}}}", "no label has such a key"),
        (
            "match: {nodeSelector: {matchExpressions: [{key: a, operator: In}]}}",
            "In cannot have 0 values",
        ),
        ("match: {nodeSelector: {matchExpressions: [{key: a, operator: Gt}]}}", "NotIn"),
        ("deadline: 30", "expected a duration"),
        ("deadline: 2M", "expected a duration"),
        ("settle: never", "expected a duration"),
        ("ignore: perhaps", "bool"),
        ("name: b", "duplicate"),
    ];
    for (field, words) in table {
        dir.write("p.yaml", format!("{HEAD}rules:\n- name: a\n  {field}\n"));
        dir.refuses("policy check p.yaml", 1, &["p.yaml, line 5: ", words]);
    }
}

#[test]
fn a_file_that_is_half_written_or_past_a_limit_is_refused_by_every_command() {
    let dir = SnapshotDir::with(&[]);
    let many: Vec<_> = (0..1001).map(|n| format!("- {{name: r{n}, settle: 1s}}\n")).collect();
    let table = [
        (String::new(), "it is empty"),
        ("# rules\n".into(), "it is empty"),
        (HEAD.into(), "`rules`"),
        (format!("{HEAD}rules:\n"), "no value"),
        (format!("{HEAD}rules: [{{name: a}}, {{name: a}}]"), "is named \"a\" too"),
        (format!("{HEAD}rules: [{{name: \"\\e[31m\"}}]"), "on one line"),
        (format!("{HEAD}rules: []\n---\n{HEAD}rules: []"), "document"),
        ("apiVersion: taint-evictor/v2\nkind: Policy\nrules: []".into(), "taint-evictor/v1"),
        (
            format!("{HEAD}rules:\n{}", many.concat()),
            "line 1004: there are more rules than the limit of 1000",
        ),
        (format!("{HEAD}rules: []\n#{}", "x".repeat(1 << 20)), "limit of 1 MiB"),
    ];
    for (text, words) in table {
        dir.write("p.yaml", text);
        for command in ["policy check ", "run --policy=", "compare --policy=", "plan --policy="] {
            dir.refuses(&format!("{command}p.yaml"), 1, &["p.yaml", words]);
        }
    }
    dir.refuses("policy check absent.yaml", 1, &["absent.yaml", "No such file"]);
}

#[test]
fn a_thousand_rules_may_share_one_anchor() {
    let dir = SnapshotDir::with(&[]);
    let rules: Vec<_> = (1..1000)
        .map(|n| format!("- {{<<: *all, name: r{n}, match: {{namespaces: [n{n}]}}}}\n"))
        .collect();
    dir.write(
        "p.yaml",
        format!(
            "{HEAD}rules:\n- &all {{name: r, match: {{namespaces: [n]}}, settle: 1s}}\n{}",
            rules.concat()
        ),
    );
    let Printed { out, err, .. } = dir.run("policy check p.yaml");
    assert_eq!((&*out, &*err), ("p.yaml: valid, with 1000 rules.\n", ""));
}

#[test]
fn check_takes_helm_values_and_gives_places_in_them() {
    let dir = SnapshotDir::with(&objects());
    let rules = "policy:\n  rules:\n    - {name: a, settle: 1s}\n    - {name: b, settle: 2s}\n";
    let nested = format!("taint-evictor:\n  {}", rules.replace('\n', "\n  "));
    for text in [format!("USER-SUPPLIED VALUES:\n{rules}mode: evict\n"), nested] {
        dir.write("policy.yaml", &text);
        let Printed { code, out, err } = dir.run("policy check policy.yaml");
        assert_eq!((code, &*out), (0, "policy.yaml: valid, with 2 rules.\n"));
        assert!(err.starts_with("warning: policy.yaml, line 5: rule \"b\" can never"), "{err}");
        assert_eq!(dir.run("plan --node=n --policy=policy.yaml").err, err);
        dir.write("policy.yaml", text.replace("settle: 2s", "deleteSpacing: 2s"));
        assert!(plan(&dir, "--taint=k:NoExecute").contains(&"web 1 - a".into()));
        dir.write("policy.yaml", text.replace("settle: 2s", "setle: 2s"));
        dir.refuses(
            "policy check policy.yaml",
            1,
            &["policy.yaml, line 5: ", "did you mean \"settle\""],
        );
    }
    for text in ["policy: {}", "mode: shadow"] {
        dir.write("policy.yaml", text);
        assert_eq!(dir.run("policy check policy.yaml").out, "policy.yaml: valid, with 0 rules.\n");
    }
    let shipped = project_file("manifests/chart/values.yaml");
    assert!(
        dir.run(&format!("policy check {}", shipped.display())).out.contains("valid, with 0 rules")
    );
    for (text, words) in [
        ("colour: blue", "neither"),
        ("policy: {rule: []}", "did you mean \"rules\""),
        ("policy:\n  rules:\n", "no value"),
        ("rules: []", "apiVersion"),
    ] {
        dir.write("policy.yaml", text);
        dir.refuses("policy check policy.yaml", 1, &[words]);
    }
}

#[test]
fn a_plan_of_a_whole_cluster_warns_of_what_a_rule_names_and_the_cluster_lacks() {
    let system =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system"}});
    let table = [
        ("namespaces: [db, kafak]", "is for the namespace \"kafak\", which was not found"),
        ("namespaces: [team-*]", "is for the namespace \"team-*\", which was not found"),
        ("nodeSelector: {matchLabels: {pool: sopt}}", "has a nodeSelector that no node matches"),
        ("podSelector: {matchLabels: {app: wbe}}", "has a podSelector that no pod matches"),
        (
            "namespaceSelector: {matchLabels: {keep: x}}",
            "has a namespaceSelector that no namespace matches",
        ),
        ("ownerKinds: [Rolout]", "has ownerKinds that no pod has"),
        ("namespaces: [db, k*], podSelector: {matchLabels: {app: web}}", ""),
    ];
    for (matching, words) in table {
        let dir = SnapshotDir::with(&[&objects()[..], std::slice::from_ref(&system)].concat())
            .with_rules(&format!("{{name: r, match: {{{matching}}}, settle: 1s}}"));
        let want =
            if words.is_empty() { String::new() } else { format!("warning: rule \"r\" {words}\n") };
        assert_eq!(dir.run("plan --node=n --policy=policy.yaml").err, want);
    }
}

/// Each took minutes while every name was compared with every other.
#[test]
fn the_largest_policies_are_checked_in_full() {
    let dir = SnapshotDir::with(&[]);
    let names: Vec<_> = (0..180).map(|n| format!("n{n}")).collect();
    let rule = |n| {
        format!(
            "- {{name: r{n}, match: {{namespaces: [{},x{}]}}, settle: 1s}}\n",
            names.join(","),
            n % 999
        )
    };
    let labels: Vec<_> = (0..90_000).map(|n| format!("k{n}: a")).collect();
    let labelled = format!(
        "- {{name: r, settle: 1s, match: {{podSelector: {{matchLabels: {{{}}}, matchExpressions: [{{key: k9, operator: DoesNotExist}}]}}}}}}",
        labels.join(",")
    );
    let sharing = |n| {
        let taints = if n == 0 { format!("&t [{}]", names.join(",")) } else { "*t".to_owned() };
        format!(
            "- {{name: r{n}, match: {{taints: {taints}, namespaces: [x{}]}}, settle: 1s}}\n",
            n % 999
        )
    };
    for (rules, words) in [
        ((0..1000).map(rule).collect(), "rule \"r0\" comes first"),
        ((0..1000).map(sharing).collect(), "rule \"r0\" comes first"),
        (labelled, "label k9"),
    ] {
        dir.write("p.yaml", format!("{HEAD}rules:\n{rules}"));
        let Printed { code, err, .. } = dir.run("policy check p.yaml");
        assert!(code == 0 && err.lines().count() == 1 && err.contains(words), "{err}");
    }
}
