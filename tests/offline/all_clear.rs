//! `plan --check` passes only where all would be well: who else removes pods, and what a failover needs.

use serde_json::{Value, json};
use testbed::{
    objects::{budget, yaml},
    snapshots::{cores, node, running, with, workload},
};

use crate::{replacing, snapshot_dir::SnapshotDir};

const TAINT: &str = "--taint=k:NoExecute,k:NoSchedule --policy=policy.yaml";
const CORDON: &str = "--taint=node.kubernetes.io/unschedulable:NoSchedule --policy=policy.yaml";
const UNBLOCK: &str =
    "{name: r, match: {taints: [node.kubernetes.io/unschedulable]}, unblockDrain: true}";
const CLAIM: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";

/// With the nodes `n` and `m`.
fn dir(objects: &[Value], rules: &str) -> SnapshotDir {
    SnapshotDir::with(&[&[node("n", ""), node("m", "")], objects].concat()).with_rules(rules)
}

/// The exit code of the node's plan, which must be that of a sweep of it too.
#[track_caller]
fn check(dir: &SnapshotDir, change: &str) -> i32 {
    let [plan, sweep] =
        ["", "--sweep=node"].map(|it| dir.run(&format!("plan --check --node=n {it} {change}")));
    assert_eq!(plan.code, sweep.code, "{}{}{}", plan.out, sweep.out, plan.err);
    plan.code
}

/// The table's words, with its line breaks undone.
fn words(dir: &SnapshotDir, args: &str) -> String {
    dir.run(args).out.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn tolerating(seconds: &str) -> String {
    format!("tolerations: [{{key: k, effect: NoExecute, tolerationSeconds: {seconds}}}]")
}

#[test]
fn a_daemon_set_that_does_not_tolerate_the_taint_loses_its_pod_whatever_keeps_it() {
    let agent = |spec: &str| running("agent-n", "n", "DaemonSet", spec);
    let table = [
        (vec![agent("")], "{name: r, ignore: true}", "0 DaemonSetController"),
        (vec![agent("")], "{name: r, settle: 5m}", "0 DaemonSetController"),
        (vec![agent(""), budget("agent", "agent")], "", "0 DaemonSetController"),
        // Only the template counts, and not what was added to the running pod.
        (
            vec![agent(&tolerating("null")), workload("DaemonSet", "agent", "")],
            "",
            "0 DaemonSetController",
        ),
        (
            vec![agent(""), workload("DaemonSet", "agent", &tolerating("null"))],
            "{name: r, ignore: true}",
            "- -",
        ),
        (vec![agent(&tolerating("null"))], "", "- -"),
        (vec![agent(&tolerating("60"))], "", "60 -"),
    ];
    for (objects, rules, want) in table {
        let dir = dir(&objects, rules);
        assert_eq!(
            dir.rows(&format!("plan --node=n {TAINT}"), &["/afterSeconds", "/removedBy"]),
            [want]
        );
        assert_eq!(check(&dir, TAINT), 0, "{rules}");
    }
    let dead =
        dir(&[agent("")], "").rows("plan --node=n --condition=Ready=Unknown", &["/removedBy"]);
    assert_eq!(dead, ["-"]);
}

#[test]
fn the_check_fails_if_an_agent_goes_before_a_pod_that_may_need_it() {
    let web = |spec: &str| running("web-1", "n", "ReplicaSet", spec);
    let table = [
        (vec![web("")], 0),
        (vec![web(&tolerating("null"))], 0),
        (vec![web(&tolerating("60"))], 3),
        (vec![web(&format!("{CLAIM}, {}", tolerating("null")))], 3),
        (vec![with(running("web-1", "n", "Job", CLAIM), "status: {phase: Succeeded}")], 0),
        (
            vec![
                web(""),
                running("web-2", "n", "ReplicaSet", ""),
                with(budget("web", "web"), "status: {disruptionsAllowed: 1}"),
            ],
            3,
        ),
    ];
    for (others, code) in table {
        assert_eq!(check(&dir(&others, ""), TAINT), 0, "{others:?}");
        let dir = dir(&[&others[..], &[running("agent-n", "n", "DaemonSet", "")]].concat(), "");
        assert_eq!(check(&dir, TAINT), code, "{others:?}");
        for sweep in ["", "--sweep=node"] {
            let said = words(&dir, &format!("plan --node=n {sweep} {TAINT}"));
            assert_eq!(
                said.contains("and may need it. Give the DaemonSet a toleration"),
                code == 3,
                "{said}"
            );
        }
    }
    let agent = running("agent-n", "n", "DaemonSet", "");
    let patient = running("agent-n", "n", "DaemonSet", &tolerating("10"));
    for (agent, seconds, code) in [
        (&patient, "60", 3),
        (&patient, "5", 0),
        (&with(agent.clone(), "status: {phase: Failed}"), "60", 0),
    ] {
        assert_eq!(check(&dir(&[agent.clone(), web(&tolerating(seconds))], ""), TAINT), code);
    }
    let claimant =
        with(running("bare", "n", "", CLAIM), "spec: {terminationGracePeriodSeconds: 5}");
    assert_eq!(
        dir(&[patient, claimant], "").rows(&format!("plan --node=n {TAINT}"), &["/neededBy"]),
        ["-"; 2]
    );
    let replaced = SnapshotDir::with(&[&replacing::objects(1, "")[..], &[agent]].concat());
    let replaced = replaced.with_rules("{name: r, replaceFirst: true}");
    assert_eq!(
        replaced.rows(&format!("plan --node=n {TAINT}"), &["/neededBy"]),
        ["default/web-0", "-"]
    );
}

/// `cp0` and so on, in these zones, with these role labels and static pods. `web` runs on `cp0`.
fn control_plane(zones: &str, roles: &str, static_pods: &str) -> Vec<Value> {
    let mut objects =
        vec![running("web-1", "cp0", "ReplicaSet", ""), node("w", "metadata: {labels: {zone: w}}")];
    for (number, zone) in zones.chars().enumerate() {
        let name = format!("cp{number}");
        let mut node = node(&name, &format!("metadata: {{labels: {{zone: {zone}}}}}"));
        for role in roles.split_whitespace() {
            node["metadata"]["labels"][format!("node-role.kubernetes.io/{role}")] = "".into();
        }
        objects.push(node);
        objects.extend(static_pods.split_whitespace().map(|component| {
            let pod = running(&format!("{component}-{name}"), &name, "Node", "");
            with(pod, "metadata: {annotations: {kubernetes.io/config.mirror: x}}")
        }));
    }
    objects
}

#[test]
fn nothing_fails_over_without_an_api_server_and_a_majority_of_etcd() {
    let (kubeadm, api, etcd) =
        ("kube-apiserver etcd", "No API server is left", "etcd loses its majority");
    let table = [
        ("a", "control-plane", kubeadm, api),
        ("a", "master", "", api),
        ("a", "", "kube-apiserver", api),
        ("aab", "control-plane", kubeadm, etcd),
        ("aab", "control-plane", "", etcd),
        ("aab", "etcd", "", etcd),
        ("ab", "", kubeadm, etcd),
        ("abc", "control-plane", kubeadm, ""),
        ("abc", "control-plane", "", ""),
        ("aabbc", "control-plane", kubeadm, ""),
        // Its etcd is elsewhere.
        ("aab", "control-plane", "kube-apiserver", ""),
        // A managed cluster.
        ("a", "worker", "kube-apiserver-proxy", ""),
    ];
    for (zones, roles, static_pods, why) in table {
        let dir = SnapshotDir::with(&control_plane(zones, roles, static_pods));
        let code = if why.is_empty() { 0 } else { 3 };
        for args in [
            "-l zone=a --condition=Ready=Unknown",
            "-l zone=a --condition=Ready=False",
            "--sweep=zone",
        ] {
            let args = format!("plan --check {args}");
            assert_eq!(dir.run(&args).code, code, "{zones} {roles} {static_pods}: {args}");
            assert!(words(&dir, &args).contains(why));
        }
        let rows = dir.rows(
            "plan -l zone=a --condition=Ready=Unknown",
            &["/name", "/afterSeconds", "/stranded"],
        );
        assert!(
            rows.contains(&if code == 0 { "web-1 300 -" } else { "web-1 - true" }.into()),
            "{rows:?}"
        );
        // Static pods stay through maintenance.
        assert_eq!(dir.run("plan --check -l zone=a --taint=k:NoExecute").code, 0);
    }
}

#[test]
fn a_control_plane_node_with_no_workload_cannot_be_lost_either_and_a_sick_member_counts() {
    let mut objects = control_plane("a", "control-plane", "kube-apiserver etcd");
    objects.remove(0);
    let dir = SnapshotDir::with(&objects);
    let off = "--taint=node.kubernetes.io/out-of-service:NoExecute";
    for args in
        ["--sweep=node", "--node=cp0 --condition=Ready=Unknown", &format!("--node=cp0 {off}")]
    {
        assert_eq!(dir.run(&format!("plan --check {args}")).code, 3, "{args}");
    }
    let said = words(&dir, "plan --sweep=node");
    assert!(
        said.contains("On losing cp0: No API server") && said.ends_with("recovered: w."),
        "{said}"
    );

    let mut objects = control_plane("abc", "control-plane", "kube-apiserver etcd");
    objects.last_mut().unwrap()["status"]["conditions"] = json!([]);
    let dir = SnapshotDir::with(&objects);
    let lose =
        |node| dir.run(&format!("plan --check --node={node} --condition=Ready=Unknown")).code;
    assert_eq!(["cp0", "cp2"].map(lose), [3, 0]);

    // With cp1 dead, the unready member must be one of the two that work.
    objects[5]["spec"] =
        yaml("{taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}");
    assert_eq!(
        SnapshotDir::with(&objects).run("plan --check --node=cp0 --condition=Ready=Unknown").code,
        3
    );

    // It serves the API although it is not Ready, as with no network plugin.
    let mut objects = control_plane("a", "control-plane", "kube-apiserver etcd");
    objects[2]["spec"] =
        yaml("{taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}");
    let dir = SnapshotDir::with(&objects);
    let changes =
        ["", "--taint=node.kubernetes.io/not-ready:NoSchedule", "--condition=Ready=Unknown"];
    assert_eq!(changes.map(|it| dir.run(&format!("plan --check --node=cp0 {it}")).code), [0, 0, 3]);
}

#[test]
fn another_tools_drain_that_would_hang_fails_the_check() {
    let db = |number: u8, spec: &str| running(&format!("db-{number}"), "n", "StatefulSet", spec);
    let open = with(budget("db", "db"), "status: {disruptionsAllowed: 1}");
    let full = running("big", "m", "ReplicaSet", &cores("4"));
    let table = [
        (vec![db(0, ""), budget("db", "db")], 3),
        (vec![db(0, "")], 0),
        (vec![db(0, ""), db(1, ""), open.clone()], 0),
        (vec![db(0, &cores("1")), db(1, &cores("1")), open.clone(), full], 3),
        (vec![db(0, ""), with(open.clone(), "metadata: {name: other}"), open], 3),
        (vec![running("db-0", "n", "DaemonSet", ""), budget("db", "db")], 0),
    ];
    for (objects, code) in table {
        assert_eq!(check(&dir(&objects, ""), CORDON), 0);
        let dir = dir(&objects, UNBLOCK);
        assert_eq!(check(&dir, CORDON), code, "{objects:?}");
        assert_eq!(
            words(&dir, &format!("plan --sweep=node {CORDON}")).contains("would hang"),
            code == 3
        );
    }
    let tolerant = [db(0, "tolerations: [{operator: Exists}]"), budget("db", "db")];
    assert_eq!(check(&dir(&tolerant, UNBLOCK), CORDON), 3);
    let own_taint = dir(&tolerant, "{name: r, match: {taints: [k]}, unblockDrain: true}");
    assert_eq!(check(&own_taint, "--taint=k:NoSchedule --policy=policy.yaml"), 0);
    let mut web = replacing::objects(1, "");
    assert_eq!(check(&SnapshotDir::with(&web).with_rules(UNBLOCK), CORDON), 0);
    web[3]["spec"]["strategy"] = yaml("{type: Recreate}");
    let dir = SnapshotDir::with(&web).with_rules(UNBLOCK);
    assert_eq!(check(&dir, CORDON), 3);
    assert_eq!(dir.rows(&format!("plan --node=n {CORDON}"), &["/blocked"]), ["true"]);
}

#[test]
fn a_hold_fails_a_sweep_too_and_is_named_for_how_it_ends() {
    let pods = ["n", "m"].map(|it| running(&format!("web-{it}"), it, "ReplicaSet", ""));
    for (rules, hold, said) in [
        ("", "TimesOut 600", "web holds its pod until the time-out."),
        (
            "{name: r, pdbTimeout: never}",
            "Indefinite -",
            "It keeps its ready replicas. web holds its pod for ever.",
        ),
    ] {
        let dir = dir(&[&pods[..], &[budget("web", "web")]].concat(), rules);
        assert_eq!(check(&dir, TAINT), 3);
        assert_eq!(
            dir.rows(&format!("plan --node=n {TAINT}"), &["/hold", "/heldUntilSeconds"]),
            [hold]
        );
        let swept = words(&dir, &format!("plan --sweep=node {TAINT}"));
        assert!(swept.contains(said) && swept.ends_with("recovered: none."), "{swept}");
    }
}

#[test]
fn a_spread_that_no_longer_counts_a_detached_pod_keeps_its_replacement_pending() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, \
                  matchLabelKeys: [pod-template-hash], labelSelector: {matchLabels: {app: web}}}]";
    let mut objects = replacing::objects(3, spread).split_off(3);
    for (pod, name) in [(2, "n"), (3, "m"), (4, "o")] {
        objects[pod]["spec"]["nodeName"] = name.into();
        objects.push(node(
            name,
            &format!("metadata: {{labels: {{pool: default, zone: zone-{name}}}}}"),
        ));
    }
    let dir = SnapshotDir::with(&objects).with_rules("{name: r, replaceFirst: true}");
    let rows = dir.rows(
        &format!("plan --node=n {TAINT}"),
        &["/replaceFirst/outcome", "/replacement/verdict"],
    );
    assert_eq!((rows, check(&dir, TAINT)), (vec!["GivenUp Unschedulable".to_owned()], 3));
}

#[test]
fn out_of_service_frees_the_pods_that_are_terminating_on_a_dead_node() {
    let terminating = |name, owner| {
        let pod = running(name, "n", owner, "tolerations: [{operator: Exists, effect: NoExecute}]");
        with(pod, "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}")
    };
    let pods = [
        terminating("api-1", "ReplicaSet"),
        terminating("db-0", "StatefulSet"),
        terminating("web-1", "ReplicaSet"),
        running("web-2", "m", "ReplicaSet", ""),
    ];
    let dead = "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}";
    let plan = |state: &str, taint: &str| {
        let dir = SnapshotDir::with(&[&pods[..], &[node("n", state), node("m", "")]].concat());
        let columns = ["/name", "/afterSeconds", "/removedBy", "/replacement/verdict"];
        dir.rows(&format!("plan --check --node=n --taint={taint}:NoExecute"), &columns)
    };
    assert_eq!(
        plan(dead, "node.kubernetes.io/out-of-service=nodeshutdown"),
        [
            "api-1 0 PodGarbageCollector Fits",
            "db-0 0 PodGarbageCollector Fits",
            "web-1 0 PodGarbageCollector NotRecreated"
        ]
    );
    for rows in [plan(dead, "k"), plan("", "node.kubernetes.io/out-of-service")] {
        assert_eq!(rows, ["api-1 - - -", "db-0 - - -", "web-1 - - -"]);
    }
}

#[test]
fn a_terminating_pod_that_out_of_service_frees_can_fail_its_job_but_not_its_daemon_set() {
    let dead = "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}";
    let tolerant = "tolerations: [{operator: Exists}]";
    for (kind, spec, code) in [
        ("DaemonSet", "", 0),
        ("Job", "spec: {podReplacementPolicy: Failed, backoffLimit: 0}", 3),
        ("Job", "spec: {podReplacementPolicy: Failed, backoffLimit: 1}", 0),
    ] {
        let spec_of_pod = if kind == "Job" { "" } else { tolerant };
        let dir = SnapshotDir::with(&[
            node("n", dead),
            node("m", ""),
            with(workload(kind, "app", spec_of_pod), spec),
            with(
                running("app-1", "n", kind, spec_of_pod),
                "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}",
            ),
        ]);
        let printed =
            dir.run("plan --check --node=n --taint=node.kubernetes.io/out-of-service:NoExecute");
        assert_eq!(printed.code, code, "{kind} {spec}: {}{}", printed.out, printed.err);
    }
}

#[test]
fn more_room_is_not_the_cure_for_a_pod_with_a_local_volume() {
    let claim = "{kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, \
                 spec: {volumeName: disk, accessModes: [ReadWriteOnce]}, status: {phase: Bound}}";
    for (nodes, cure) in
        [("'n'", "Give it storage that other nodes can reach"), ("'n', m", "Make more room")]
    {
        let volume = format!(
            "{{kind: PersistentVolume, metadata: {{name: disk}}, spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], local: {{path: /data}}, nodeAffinity: {{required: \
             {{nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{nodes}]}}]}}]}}}}}}}}"
        );
        let db = running("db-0", "n", "StatefulSet", &format!("{CLAIM}, {}", cores("1")));
        let dir = dir(
            &[yaml(claim), yaml(&volume), db, running("big", "m", "ReplicaSet", &cores("4"))],
            "",
        );
        let said = words(&dir, &format!("plan --sweep=node --node=n {TAINT}"));
        assert!(said.contains(cure), "{said}");
    }
}
