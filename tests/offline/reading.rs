//! Files as people have them, and output wherever it goes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    process::Command,
};

use serde_json::{Value, json};
use testbed::{
    binaries::program,
    controller::isolated,
    objects::yaml,
    snapshots::{documents, node, printed, running, with, workload},
};

use crate::{
    binary,
    snapshot_dir::{SnapshotDir, complaints},
};

const FIT: &str = "fit -f pods.yaml";

/// Two replicas fit, and the third is one thousandth of a core short.
const CLEAN: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  template:
    spec:
      nodeSelector:
        disk: ssd
      containers:
      - name: main
        resources:
          requests:
            cpu: 1500m
";

fn cluster() -> [Value; 2] {
    let ssd = "metadata: {labels: {disk: ssd}}, status: {allocatable: {cpu: 4499m}}";
    [node("a", ""), node("b", ssd)]
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// The ways to write down `objects`, whose clean YAML is `clean`.
fn forms(clean: &str, objects: &[Value]) -> Vec<Vec<u8>> {
    let list = json!({"apiVersion": "v1", "items": objects, "kind": "List"});
    let (pretty, crlf) = (format!("{list:#}\n"), clean.replace('\n', "\r\n"));
    let one_by_one =
        |between| objects.iter().map(|it| format!("{it:#}")).collect::<Vec<_>>().join(between);
    let texts = [
        crlf.clone(),
        format!("\u{feff}{clean}"),
        format!("\u{feff}{pretty}"),
        format!(
            "---\n# Source: chart/templates/empty.yaml\n---\n\n---\n{{}}\n---\n# é\n{clean}...\n---\n"
        ),
        clean.trim_end().to_owned(),
        documents(std::slice::from_ref(&list)),
        json!({"kind": "List", "items": [list]}).to_string(),
        one_by_one("\n"),
        one_by_one("\n---\n"),
        format!("{}\n# the end\n", one_by_one("")),
    ];
    let others = [
        utf16(&crlf, u16::to_le_bytes),
        utf16(&pretty, u16::to_le_bytes),
        utf16(clean, u16::to_be_bytes),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
    ];
    texts.map(String::into_bytes).into_iter().chain(others).collect()
}

#[test]
fn every_form_of_a_file_reads_like_the_clean_one() {
    let dir = SnapshotDir::with(&cluster());
    let check = |name, contents: Vec<u8>| {
        dir.write(name, &contents);
        let shown = String::from_utf8_lossy(&contents);
        assert_eq!(dir.rows(FIT, &["/nodes"]), [r#"["b"]"#, r#"["b"]"#, "[]"], "{shown}");
    };
    let edits = [
        ("1500m", "1.5"),
        ("1500m", "15e-1"),
        ("requests", "limits"),
        ("replicas: 3", "replicas: 3e+00"),
        ("containers:", "priority: 2e+09\n      containers:"),
        ("disk: ssd", "disk: hdd\n        disk: ssd"),
        ("disk: ssd", "<<: [{disk: ssd}, {disk: hdd}]"),
        ("nodeSelector:\n        disk: ssd", "x: &on {disk: ssd}\n      nodeSelector: *on"),
        ("nodeSelector:\n", "x: &on {disk: hdd}\n      nodeSelector:\n        <<: *on\n"),
        ("containers:", "affinity:\n      tolerations: null\n      containers:"),
    ];
    let edited = edits.map(|(from, to)| CLEAN.replace(from, to).into_bytes());
    for contents in forms(CLEAN, &[yaml(CLEAN)]).into_iter().chain(edited) {
        check("pods.yaml", contents);
    }
    let typed = json!({"kind": "NodeList", "items": cluster().map(|it| with(it, "kind: null"))});
    let kind_first = format!(r#"{{"kind": "NodeList", "items": {}}}"#, typed["items"]);
    let typed = [kind_first, typed.to_string(), documents(&[typed])].map(String::into_bytes);
    for contents in forms(&documents(&cluster()), &cluster()).into_iter().chain(typed) {
        check("cluster.yaml", contents);
    }
}

#[test]
fn what_helm_and_generators_write_is_read_as_kubectl_reads_it() {
    let dir = SnapshotDir::with(&[node("a", ""), running("p", "a", "", "priority: 2.0e+9")]);
    let class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1e+06}";
    let template = "{spec: {priorityClassName: high, containers: [{name: main, image: none}]}}";
    let set = format!(
        "{{apiVersion: x.io/v1, kind: JobSet, metadata: {{generateName: run}}, spec: {{jobs: [{{replicas: 2e+00, template: {template}}}]}}}}"
    );
    dir.write("pods.yaml", format!("{class}\n---\n{set}"));
    let read = dir.run(FIT);
    assert!(
        read.out.contains("2 pods: 2 Fits") && !read.err.contains("passed over"),
        "{}",
        read.err
    );
    dir.write("pods.yaml", CLEAN.replace("replicas: 3", "replicas: 2.5"));
    dir.refuses(FIT, 1, &["spec.replicas", "2.5"]);
}

#[test]
fn a_wide_table_has_a_cell_of_any_length_whole() {
    let owner =
        format!("metadata: {{ownerReferences: [{{kind: {}End, name: x}}]}}", "Long".repeat(200));
    let dir = SnapshotDir::with(&[node("a", ""), with(running("p", "a", "", ""), &owner)]);
    for args in ["--node=a", "--sweep=node"] {
        let table = dir.run(&format!("plan {args} --taint=k:NoExecute -o=wide")).out;
        assert!(table.contains("LongEnd x recreates it") && !table.contains('…'), "{table}");
    }
}

#[test]
fn a_character_that_turns_text_around_is_escaped() {
    let (name, dir) = ("a\u{202e}b", SnapshotDir::with(&[]));
    let pod = with(
        running("p", "a", "", ""),
        &format!("metadata: {{ownerReferences: [{{kind: X, name: '{name}'}}]}}"),
    );
    dir.write("cluster.yaml", json!({"kind": "List", "items": [node("a", ""), pod]}).to_string());
    for args in
        ["--node=a", "--node=a -o=wide", "--node=a -o=json", "--node=a -o=yaml", "--sweep=node"]
    {
        let text = dir.run(&format!("plan {args} --taint=k:NoExecute")).out;
        assert!(text.contains("a\\u202eb") && !text.contains('\u{202e}'), "{text}");
    }
    assert!(
        dir.rows("plan --node=a --taint=k:NoExecute", &["/replacement/message"])[0].contains(name)
    );
}

#[test]
fn a_label_with_no_value_is_an_empty_label() {
    let dir = SnapshotDir::with(&[node("a", ""), node("b", "metadata: {labels: {disk: ''}}")]);
    dir.write("pods.yaml", CLEAN.replace("disk: ssd", "disk:"));
    assert_eq!(dir.rows(FIT, &["/nodes"])[0], r#"["b"]"#);
}

#[test]
fn manifests_come_from_files_directories_and_standard_input() {
    let dir = SnapshotDir::with(&cluster());
    fs::create_dir_all(dir.0.path().join("app/below")).unwrap();
    dir.refuses("fit -f app", 1, &["app: it holds no .yaml"]);
    for file in ["app/b.YML", "app/a.json", "app/.c.yaml", "app/d.txt", "app/below/e.yaml", "f"] {
        dir.write(file, workload("Pod", file, "").to_string());
    }
    let below = dir.run("fit -f app").err;
    assert_eq!(complaints(&below), ["warning: passed over 1 file in the subdirectories of app"]);
    fs::remove_dir_all(dir.0.path().join("app/below")).unwrap();
    assert_eq!(dir.rows("fit -f app -f f", &["/name"]), ["app/a.json", "app/b.YML", "f"]);
    let piped = printed(dir.command("fit -f -").stdin(File::open(dir.0.path().join("f")).unwrap()));
    assert!(piped.out.contains("default/f  Fits"), "{}", piped.out);
    dir.refuses("fit -f - --snapshot -", 2, &["only once"]);
    dir.refuses("fit -f missing.yaml", 1, &["missing.yaml: No such file"]);
}

#[test]
fn a_snapshot_is_read_from_all_the_subdirectories_of_a_dump() {
    let dir = SnapshotDir::with(&cluster());
    fs::create_dir_all(dir.0.path().join("dump/shop/web-1")).unwrap();
    dir.write("dump/nodes.yaml", documents(&cluster()));
    let plan = "plan --node a --snapshot dump";
    assert!(dir.run(plan).err.contains("warning: dump has no Pod"));
    let pod = with(running("web-1", "a", "", ""), "kind: null");
    dir.write("dump/shop/daemonsets.yaml", "apiVersion: apps/v1\nitems: null\nkind: DaemonSetList");
    dir.write("dump/shop/pods.json", json!({"items": [pod], "kind": "PodList"}).to_string());
    dir.write("dump/shop/web-1/logs.txt", "{ not an object");
    let read = dir.run(plan);
    assert!(
        read.out.contains("default/web-1") && read.err.starts_with("warning: a dump has no PDBs")
    );

    // Any other directory is read at any depth too.
    fs::rename(dir.0.path().join("dump/nodes.yaml"), dir.0.path().join("dump/cluster.yaml"))
        .unwrap();
    let again = dir.run(plan);
    assert_eq!((again.out, &*again.err), (read.out, ""));
}

#[test]
fn a_bad_manifest_gets_the_file_the_place_and_the_cause() {
    let dir = SnapshotDir::with(&cluster());
    let spec = "line 3: Deployment web: spec.template.spec.";
    let added = |field| format!("{field}\n      containers:");
    let table = [
        (
            "1500m",
            "1.5GB",
            spec,
            "containers[0].resources.requests.cpu: \"1.5GB\" is not a quantity",
        ),
        (
            "ssd",
            "2",
            spec,
            "nodeSelector.disk: invalid type: integer `2`, expected a string; put it in quotes",
        ),
        ("containers:", "container:", spec, "containers: there must be at least one"),
        (
            "containers:",
            &added("tolerations: [{key: k, operator: exists}]"),
            spec,
            "tolerations[0].operator",
        ),
        (
            "containers:",
            &added("affinity: {podAntiaffinity: {}}"),
            spec,
            "unknown field `podAntiaffinity`",
        ),
        ("replicas: 3", "replicas: -1", "line 3: Deployment web: spec.replicas", "`-1`"),
        ("replicas: 3", "replicas: 2000000000", "line 3", "the limit of 150000 pods"),
        ("Deployment", "Deploymnet", "line 3", "no kind \"Deploymnet\""),
        ("apps/v1\nkind: Deployment", "v1\nkind: pod", "line 3", "no kind \"pod\""),
        ("kind: Deployment\n", "", "line 3", "has no kind"),
        ("  name: web", "\tname: web", "line 6", "not YAML"),
        ("name: web", "name: {{ .Release.Name }}", "line 6", "a template that was not rendered"),
        ("name: web", "name: *nowhere", "line 6", "not YAML"),
        (CLEAN, "just words", "line 3", "expected a Kubernetes object"),
        ("ssd", "s\0d", "line 12", "NUL"),
    ];
    for (from, to, place, cause) in table {
        dir.write("pods.yaml", format!("# first\n---\n{}", CLEAN.replace(from, to)));
        dir.refuses(FIT, 1, &[&format!("pods.yaml, {place}"), cause]);
    }
    dir.write("pods.yaml", "{\"kind\": \"Service\"}\n\n{\"kind\":\n\"Pod\",,}");
    dir.refuses(FIT, 1, &["pods.yaml, line 4: not JSON"]);
}

#[test]
fn a_snapshot_that_is_not_whole_is_refused() {
    let dir = SnapshotDir::with(&[]);
    let [a, b] = cluster();
    let table = [
        (String::new(), "it has no Node"),
        (documents(&[a.clone(), a.clone()]), "Node a: it is there twice"),
        (documents(&[json!({"items": [a]})]), "is the file cut short?"),
        (format!(r#"{{"items": [{a},"#), "not JSON: EOF"),
        (
            format!("{{\"items\": [{a},\n{}]}}", with(b, "status: {allocatable: {cpu: x}}")),
            "line 2: Node b: status.allocatable.cpu",
        ),
    ];
    for (text, cause) in table {
        dir.write("cluster.yaml", text);
        dir.refuses("plan", 1, &["cluster.yaml", cause]);
    }
}

#[test]
fn files_beyond_the_limits_are_refused() {
    let dir = SnapshotDir::with(&[]);
    let layers = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let many =
        format!("items:\n- &a {{kind: X, v: {}}}\n{}", "x".repeat(100_000), "- *a\n".repeat(1000));
    let table = [
        (format!("a0: &a0 x\n{}", layers.collect::<String>()), "aliases"),
        (many, "aliases expand beyond the limit"),
        (
            format!("a: {}", "[".repeat(200) + &"]".repeat(200)),
            "nested deeper than the limit of 128",
        ),
        (format!("a: &a {0}1{1}\nb: {0}*a{1}", "[".repeat(100), "]".repeat(100)), "nested deeper"),
        ("- ".repeat(100_000), "nested deeper"),
        (format!("{{\"a\": {}", "[".repeat(100_000)), "nested deeper"),
        (format!("{{\"a\": \"{}", "x".repeat(17 << 20)), "larger than the limit of 16 MiB"),
    ];
    for (text, cause) in table {
        dir.write("cluster.yaml", text);
        dir.refuses("plan", 1, &["cluster.yaml, line ", cause]);
    }
    File::create(dir.0.path().join("cluster.yaml")).unwrap().set_len(17 << 30).unwrap();
    dir.refuses("plan", 1, &["larger than the limit of 16 GiB"]);
}

#[test]
fn text_from_the_cluster_puts_no_control_character_on_the_terminal() {
    let name = "p\u{1b}[2J\u{9b}31m\u{7f}\r\n\tq";
    let dir = SnapshotDir::with(&[]);
    let objects = [
        node(name, "spec: {taints: [{key: k, effect: NoExecute}]}"),
        running(name, name, name, ""),
    ];
    dir.write("cluster.yaml", json!({"kind": "List", "items": objects}).to_string());
    dir.write("pods.yaml", workload("Pod", name, "").to_string());
    dir.write("bad.yaml", workload("Pod", name, "containers: 1").to_string());
    for args in [
        "plan",
        "plan -o json",
        "plan -o yaml",
        "plan --sweep node",
        "fit -f pods.yaml -o yaml",
        "fit -f pods.yaml -o wide",
        "fit -f bad.yaml",
    ] {
        let shown = dir.run(args);
        let text = shown.out + &shown.err;
        assert!(
            text.contains("31m") && !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
    }
    assert_eq!(dir.pods("plan")[0]["name"], name);
    assert_eq!(yaml(&dir.run("plan -o yaml").out)["pods"][0]["name"], name);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let dir = SnapshotDir::with(&cluster());
    dir.write("pods.yaml", CLEAN);
    for args in ["plan --node a", FIT, "fit -f pods.yaml -o json", "completions bash"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let shown = printed(dir.command(args).stdout(writer));
        assert_eq!((shown.code, complaints(&shown.err)), (0, vec![]), "{args}");
    }
}

#[test]
fn it_works_as_a_kubectl_plugin_and_prints_completions() {
    let dir = SnapshotDir::with(&[node("a", ""), running("p", "a", "", "")]);
    let path = dir.0.path();
    symlink(binary(), path.join("kubectl-taint_evictor")).unwrap();
    let kubectl = |args: &str| {
        let mut kubectl = isolated(&program("kubectl").unwrap(), path);
        printed(kubectl.env("PATH", path).arg("taint-evictor").args(args.split(' '))).out
    };
    assert_eq!(kubectl("plan --node a --snapshot cluster.yaml"), dir.run("plan --node a").out);
    assert!(kubectl("plan --help").contains("Usage: kubectl taint-evictor plan"));

    dir.write("completions", dir.run("completions bash").out);
    let complete = ". ./completions; COMP_WORDS=(taint-evictor plan --cond); COMP_CWORD=2; \
        $(complete -p taint-evictor | grep -o '_taint[^ ]*') taint-evictor --cond plan; echo $COMPREPLY";
    assert_eq!(
        printed(Command::new("bash").current_dir(path).args(["-c", complete])).out,
        "--condition\n"
    );
}
