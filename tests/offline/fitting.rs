//! `fit`, on files, and against the scheduler's recorded answers.

use std::{collections::BTreeMap, fs, process::Stdio, thread};

use serde_json::{Value, json};
use testbed::{
    manifests::project_file,
    objects::yaml,
    process::memory_mib,
    secs,
    snapshots::{apart, cores, documents, node, running, with, workload},
};

use crate::snapshot_dir::SnapshotDir;

const HOSTNAME: &str = "kubernetes.io/hostname";
const PLACE: [&str; 3] = ["/name", "/verdict", "/node"];

/// The directory for a case, and its expected answers.
fn case(name: &str) -> (SnapshotDir, Value) {
    let read = |file| {
        fs::read_to_string(project_file(&format!("tests/cases/placement/{name}/{file}"))).unwrap()
    };
    let dir = SnapshotDir::with(&[]);
    dir.write("cluster.yaml", read("cluster.yaml"));
    dir.write("pods.yaml", read("pods.yaml"));
    (dir, yaml(&read("expected.yaml")))
}

fn dir(cluster: &[Value], manifests: &[Value]) -> SnapshotDir {
    let dir = SnapshotDir::with(cluster);
    dir.write("pods.yaml", documents(manifests));
    dir
}

#[test]
fn the_recorded_answers_of_the_scheduler_match() {
    for name in ["random-1", "random-2"] {
        let (dir, expected) = case(name);
        let answer = |pod: Value| {
            let mut answer = json!({"nodes": pod["nodes"]});
            if pod["verdict"] != "Fits" {
                answer["message"] = pod["message"].clone();
            }
            (pod["name"].as_str().unwrap().to_owned(), answer)
        };
        let answers: Value = dir.pods("fit --each -f pods.yaml").into_iter().map(answer).collect();
        assert_eq!(answers, expected, "{name}");
    }
}

#[test]
fn the_walkthrough_matches() {
    let (dir, expected) = case("walkthrough");
    let mut splits: BTreeMap<String, BTreeMap<String, u32>> = BTreeMap::new();
    for pod in dir.pods("fit -f pods.yaml") {
        let workload = pod["name"].as_str().unwrap().rsplit_once('-').unwrap().0;
        let place = pod["node"].as_str().unwrap_or("Pending");
        *splits.entry(workload.into()).or_default().entry(place.into()).or_default() += 1;
    }
    assert!(splits.keys().eq(expected.as_object().unwrap().keys()));
    for (workload, split) in splits {
        assert!(
            expected[&workload].as_array().unwrap().contains(&json!(split)),
            "{workload}: {split:?}"
        );
    }
    assert_eq!(
        [dir.run("fit -f pods.yaml").code, dir.run("fit -f pods.yaml --check").code],
        [0, 3]
    );
}

#[test]
fn each_kind_makes_its_pods_and_others_are_passed_over() {
    let manifests = [
        workload("Pod", "pod", ""),
        yaml("{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {a: b}}}"),
        yaml("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}}"),
        with(workload("Deployment", "deploy", ""), "spec: {replicas: 2}"),
        with(workload("Deployment", "none", ""), "spec: {replicas: 0}"),
        workload("ReplicaSet", "set", ""),
        with(workload("StatefulSet", "db", ""), "spec: {replicas: 2, ordinals: {start: 5}}"),
        with(workload("Job", "job", ""), "spec: {parallelism: 3, completions: 2}"),
        with(workload("CronJob", "cron", ""), "metadata: {namespace: null}"),
    ];
    let dir = dir(&[node("a", "")], &manifests);
    let rows = dir.rows("fit -f pods.yaml -n other --check", &["/namespace", "/name"]);
    let names = ["pod", "deploy-0", "deploy-1", "set-0", "db-5", "db-6", "job-0", "job-1"];
    assert_eq!(rows[..8], names.map(|it| format!("default {it}")));
    assert_eq!(rows[8..], ["other cron-0"]);
    dir.write("pods.yaml", documents(&manifests[1..3]));
    dir.refuses("fit -f pods.yaml", 1, &["no Pod, Deployment"]);
}

#[test]
fn a_daemon_set_gets_a_pod_for_each_node_where_it_may_run() {
    let tainted =
        |name, key| node(name, &format!("spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}"));
    let cluster = [
        node("cordoned", "spec: {unschedulable: true}"),
        node("full", "status: {allocatable: {cpu: 500m}}"),
        tainted("offline", "node.kubernetes.io/network-unavailable"),
        tainted("pressed", "node.kubernetes.io/memory-pressure"),
        tainted("reserved", "team"),
    ];
    let manifests = [
        workload("DaemonSet", "d", &cores("1")),
        workload(
            "DaemonSet",
            "net",
            "hostNetwork: true, nodeSelector: {kubernetes.io/hostname: offline}",
        ),
    ];
    let dir = dir(&cluster, &manifests);
    assert_eq!(
        dir.rows("fit -f pods.yaml", &PLACE),
        [
            "d-cordoned Fits cordoned",
            "d-full Unschedulable -",
            "d-pressed Fits pressed",
            "net-offline Fits offline"
        ]
    );
    assert_eq!(
        dir.pods("fit -f pods.yaml")[1]["message"],
        "0/5 nodes are available: 1 Insufficient cpu, 4 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    );
}

#[test]
fn a_pod_that_names_its_node_meets_only_the_kubelets_checks() {
    let cluster = [
        node("a", "spec: {unschedulable: true, taints: [{key: k, effect: NoSchedule}]}"),
        node("b", "spec: {taints: [{key: k, effect: NoExecute}]}"),
    ];
    let specs =
        ["nodeName: a", "nodeName: b", "nodeName: c", &format!("nodeName: a, {}", cores("5"))];
    let dir = dir(&cluster, &specs.map(|it| workload("Pod", "p", it)));
    assert_eq!(dir.rows("fit --each -f pods.yaml", &["/nodes"]), [r#"["a"]"#, "[]", "[]", "[]"]);
}

#[test]
fn documents_take_room_from_one_another_unless_each_is_judged_alone() {
    let manifests = [
        workload("Pod", "one", &cores("3")),
        with(workload("Deployment", "two", &cores("3")), "spec: {replicas: 2}"),
    ];
    let dir = dir(&[node("a", "")], &manifests);
    assert_eq!(dir.rows("fit -f pods.yaml", &["/node"]), ["a", "-", "-"]);
    assert_eq!(dir.rows("fit -f pods.yaml --each", &["/node"]), ["a", "a", "-"]);
}

#[test]
fn a_workload_that_is_there_already_is_replaced() {
    let old = with(
        running("web-x", "a", "", &cores("3")),
        "metadata: {labels: {pod-template-hash: x}, ownerReferences: [{kind: ReplicaSet, name: web-x}]}",
    );
    let manifests = ["web", "other"].map(|name| workload("Deployment", name, &cores("3")));
    let dir = dir(&[node("a", ""), old], &manifests);
    assert_eq!(
        dir.rows("fit -f pods.yaml --each", &PLACE),
        ["web-0 Fits a", "other-0 Unschedulable -"]
    );
    assert!(dir.run("fit -f pods.yaml").out.contains("Deployment default/web is there already"));
}

#[test]
fn a_pod_that_is_being_shrunk_keeps_its_room_until_that_is_done() {
    let status = "status: {containerStatuses: [{name: main, resources: {requests: {cpu: 3}}}]}";
    let cluster = [node("a", ""), with(running("old", "a", "", &cores("1")), status)];
    let dir = dir(&cluster, &["1", "1001m"].map(|it| workload("Pod", "p", &cores(it))));
    assert_eq!(dir.rows("fit -f pods.yaml --each", &["/node"]), ["a", "-"]);
}

#[test]
fn what_is_not_modelled_is_unknown_and_named() {
    let table = [
        ("volumes: [{name: v, iscsi: {}}]", "the disk of volume v"),
        ("resourceClaims: [{name: gpu}]", "the resource claim gpu"),
        ("schedulerName: batch", "the scheduler batch"),
        ("schedulingGates: [{name: quota}]", "the scheduling gate quota"),
        ("runtimeClassName: sandbox", "the RuntimeClass sandbox"),
        ("schedulingGroup: {podGroupName: all}", "its scheduling group"),
        (
            "hostNetwork: true, hostUsers: false",
            "which nodes declare UserNamespacesHostNetworkSupport",
        ),
    ];
    let unread = [
        ("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]", "the volume claim data"),
        (
            "volumes: [{name: scratch, ephemeral: {}}]",
            "the StorageClass of the volume claim scratch of p",
        ),
    ];
    let claims = "spec: {volumeClaimTemplates: [{metadata: {name: store}}]}";
    let stateful = (
        with(workload("StatefulSet", "p", ""), claims),
        "Not read: the StorageClass of the volume claim store-p-0".to_owned(),
    );
    let table = table.map(|it| (workload("Pod", "p", it.0), format!("Not modelled: {}", it.1)));
    let unread = unread.map(|it| (workload("Pod", "p", it.0), format!("Not read: {}", it.1)));
    for (manifest, cause) in table.into_iter().chain(unread).chain([stateful]) {
        let dir = dir(&[node("a", "")], &[manifest]);
        let want = format!("Unknown - {cause}. Apart from that, it would go to a.");
        assert_eq!(dir.rows("fit -f pods.yaml", &["/verdict", "/node", "/message"]), [want]);
        assert_eq!(dir.run("fit -f pods.yaml --check").code, 3);
    }
}

#[test]
fn preemption_is_mentioned_only_where_it_might_help() {
    let cluster = [node("a", ""), running("low", "a", "", &cores("3"))];
    let class = yaml(
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}",
    );
    let table = [
        ("priorityClassName: high", "2", "Preemption might help: a has pods of lower priority."),
        (
            "priorityClassName: x",
            "2",
            "Preemption might help, if PriorityClass x outranks the pods on a.",
        ),
        ("priorityClassName: high", "5", "-"),
        ("priorityClassName: high, preemptionPolicy: Never", "2", "-"),
        ("priorityClassName: high, nodeSelector: {a: b}", "2", "-"),
        ("priority: 0", "2", "-"),
    ];
    for (spec, cpu, want) in table {
        let dir = dir(
            &cluster,
            &[class.clone(), workload("Pod", "p", &format!("{spec}, {}", cores(cpu)))],
        );
        assert_eq!(
            dir.rows("fit -f pods.yaml", &["/verdict", "/hint"]),
            [format!("{} {want}", if want == "-" { "Unschedulable" } else { "Unknown" })]
        );
    }
}

#[test]
fn the_wide_table_gives_the_reason_for_each_node() {
    let cluster = [
        node("a", ""),
        node("b", "status: {allocatable: {cpu: 1, pods: 0}}"),
        node("c", ""),
        running("web-0", "c", "", ""),
    ];
    let dir = dir(
        &cluster,
        &[workload("Pod", "web", &format!("{}, {}", cores("2"), apart("web", HOSTNAME)))],
    );
    let table = "\
POD          VERDICT  NODE  PASSING  MESSAGE
default/web  Fits     a     1/3      -
             refused  b              Too many pods, Insufficient cpu
             refused  c              node(s) didn't match pod anti-affinity rules
1 pod: 1 Fits.
";
    assert_eq!(dir.run("fit -f pods.yaml -o wide").out, table);
    assert!(!dir.run("fit -f pods.yaml").out.contains("refused"));
    assert_eq!(
        yaml(&dir.run("fit -f pods.yaml -o yaml").out)["pods"],
        json!(dir.pods("fit -f pods.yaml"))
    );
}

#[test]
fn a_result_that_is_written_as_it_comes_is_whole_with_no_pods_and_with_notes() {
    let dir =
        dir(&[node("a", "")], &[with(workload("Deployment", "none", ""), "spec: {replicas: 0}")]);
    let want = json!({"pods": [], "notes": ["Deployment default/none asks for no pod."]});
    assert_eq!(
        dir.run("fit -f pods.yaml -o json").out,
        format!("{{\n  \"pods\": [],\n  \"notes\": [\n    {}\n  ]\n}}\n", want["notes"][0])
    );
    assert_eq!(yaml(&dir.run("fit -f pods.yaml -o yaml").out), want);
}

/// Each of these took more than the limit when every replica had its own labels, or the result was held whole.
#[test]
fn many_replicas_with_many_labels_or_many_nodes_take_little_memory() {
    let labels: BTreeMap<_, _> =
        (0..500).map(|it| (format!("example.com/label-{it}"), "value")).collect();
    let told_apart = apart("db", HOSTNAME).replace("app: db", "apps.kubernetes.io/pod-index: '0'");
    let large = |kind, spec: &str| {
        let mut manifest = with(workload(kind, "db", spec), "spec: {replicas: 2000}");
        manifest["spec"]["template"]["metadata"]["labels"] = json!(labels);
        manifest
    };
    let nodes: Vec<_> = (0..1000).map(|it| node(&format!("{it:0200}"), "")).collect();
    let table = [
        (&nodes[..1], large("Deployment", "")),
        (&nodes[..1], large("StatefulSet", "")),
        (&nodes[..1], large("StatefulSet", &told_apart)),
        (&nodes[..], with(workload("Deployment", "web", ""), "spec: {replicas: 400}")),
    ];
    for (nodes, manifest) in table {
        let dir = dir(nodes, &[manifest]);
        let mut fit = dir
            .command("fit -f pods.yaml -o json")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut peak = 0.0;
        while fit.try_wait().unwrap().is_none() {
            peak = memory_mib(fit.id(), "VmHWM").unwrap_or(peak);
            thread::sleep(secs(0.01));
        }
        assert!(fit.wait().unwrap().success() && (1.0..75.0).contains(&peak), "{peak} MiB");
    }
}
