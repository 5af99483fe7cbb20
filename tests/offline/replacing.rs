//! `plan` with a policy that replaces pods first.

use serde_json::Value;
use testbed::{
    objects::{budget, yaml},
    snapshots::{node, running, with},
    workloads::deployment,
};

use crate::snapshot_dir::SnapshotDir;

const COLUMNS: [&str; 5] =
    ["/afterSeconds", "/heldBy", "/replaceFirst/outcome", "/replacement/node", "/rule"];

/// `web`, with its replicas on the node `n` and a budget that allows nothing.
pub fn objects(replicas: usize, spec: &str) -> Vec<Value> {
    let owner = |kind, name| {
        format!(
            "metadata: {{ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]}}"
        )
    };
    let template =
        format!("metadata: {{labels: {{app: web, pod-template-hash: h}}}}, spec: {{{spec}}}");
    let set = with(
        deployment("default", "web-h", replicas),
        &format!("kind: ReplicaSet, spec: {{template: {{{template}}}}}"),
    );
    let pod = |n| {
        let pod = with(
            running(&format!("web-{n}"), "n", "ReplicaSet", spec),
            &owner("ReplicaSet", "web-h"),
        );
        with(pod, "metadata: {labels: {pod-template-hash: h}}")
    };
    let others = [
        node("n", "metadata: {labels: {pool: default}}"),
        node("m", "metadata: {labels: {pool: default}}"),
        budget("web", "web"),
        deployment("default", "web", replicas),
        with(set, &owner("Deployment", "web")),
    ];
    others.into_iter().chain((0..replicas).map(pod)).collect()
}

fn dir(objects: &[Value]) -> SnapshotDir {
    SnapshotDir::with(objects).with_rules(
        "{name: planned, match: {taints: [upgrade, node.kubernetes.io/unschedulable]}, \
         replaceFirst: true, replaceTimeout: 10m, unblockDrain: true}",
    )
}

fn plan(objects: &[Value], taints: &str, columns: &[&str]) -> Vec<String> {
    dir(objects).rows(&format!("plan --node=n --taint={taints} --policy=policy.yaml"), columns)
}

#[test]
fn each_replacement_wins_its_pod_a_disruption() {
    assert_eq!(plan(&objects(3, ""), "upgrade:NoExecute", &COLUMNS), ["0 - Replaced m planned"; 3]);
}

#[test]
fn a_replacement_must_fit_while_the_old_pod_is_still_there() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}";
    let mut objects = objects(1, apart);
    for node in &mut objects[..2] {
        node["metadata"]["labels"]["zone"] = "one".into();
    }
    assert_eq!(plan(&objects, "upgrade:NoExecute", &COLUMNS), ["600 web GivenUp m planned"]);
    objects.remove(2);
    assert_eq!(plan(&objects, "upgrade:NoExecute", &COLUMNS), ["600 - GivenUp m planned"]);
    let checked =
        dir(&objects).run("plan --node=n --taint=upgrade:NoExecute --policy=policy.yaml --check");
    assert!(checked.code == 3 && checked.out.contains("anti-affinity"), "{}", checked.out);
}

#[test]
fn a_drain_that_is_given_up_leaves_the_pod_and_a_later_taint_tries_once_more() {
    let mut objects =
        objects(1, "tolerations: [{key: upgrade, effect: NoExecute, tolerationSeconds: 3600}]");
    objects.remove(1);
    let cordon = "node.kubernetes.io/unschedulable:NoSchedule";
    assert_eq!(plan(&objects, cordon, &COLUMNS), ["- - GivenUp - planned"]);
    assert_eq!(
        plan(&objects, &format!("{cordon},upgrade:NoExecute"), &COLUMNS),
        ["4200 web GivenUp - planned"]
    );
}

#[test]
fn what_a_snapshot_lacks_is_named() {
    let message = |objects: &[Value]| {
        plan(objects, "upgrade:NoExecute", &["/replaceFirst/message"]).remove(0)
    };
    for (position, words) in [
        (3, "Deployment web is not in the snapshot"),
        (4, "ReplicaSet web-h is not in the snapshot"),
    ] {
        let mut objects = objects(1, "");
        objects.remove(position);
        assert!(message(&objects).contains(words), "{}", message(&objects));
    }
    let mut objects = objects(1, "");
    objects[5]["metadata"]["labels"] = yaml("{app: web}");
    assert_eq!(message(&objects), "Not replaced first: it belongs to no Deployment.");
}

#[test]
fn a_drain_must_name_its_taints() {
    let dir = SnapshotDir::with(&[]);
    dir.write(
        "policy.yaml",
        "apiVersion: taint-evictor/v1\nkind: Policy\nrules:\n- {name: r, unblockDrain: true}",
    );
    dir.refuses(
        "policy check policy.yaml",
        1,
        &["policy.yaml", "4", "unblockDrain needs match.taints"],
    );
}

#[test]
fn claims_disks_and_selectors_on_the_hash_decide_whether_two_copies_can_run() {
    let claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    let modes = |list: &str| {
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{accessModes: {list}}}}}"
        )
    };
    let budget = |selector: &str| {
        format!(
            "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {{selector: {selector}}}}}"
        )
    };
    let table = [
        (claim, modes("[ReadOnlyMany]"), "Replaced first."),
        (claim, modes("[ReadWriteOnce, ReadWriteMany]"), "Replaced first."),
        (claim, modes("[ReadWriteOnce, ReadOnlyMany]"), "its claim data is not"),
        (claim, modes("[ReadWriteOncePod]"), "its claim data is not"),
        ("volumes: [{name: v, iscsi: {}}]", modes("[]"), "its volume v is a disk"),
        ("", budget("{matchLabels: {pod-template-hash: h}}"), "PodDisruptionBudget b selects on"),
        ("", budget("{matchLabels: {pod-template-hash: other}}"), "Replaced first."),
    ];
    for (volumes, object, words) in table {
        let mut objects = objects(1, "");
        objects[4] =
            with(objects[4].take(), &format!("spec: {{template: {{spec: {{{volumes}}}}}}}"));
        objects[2] = yaml(&object);
        let message = plan(&objects, "upgrade:NoExecute", &["/replaceFirst/message"]).remove(0);
        assert!(message.contains(words), "{object}: {message}");
    }
}

/// Two replicas that keep to different zones, one of them on `n`. Each zone has a spare node.
fn in_two_zones(keys: &str, max_unavailable: u8) -> Vec<Value> {
    let spread = format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, \
         matchLabelKeys: [{keys}], labelSelector: {{matchLabels: {{app: web}}}}}}]"
    );
    let mut objects = objects(2, &spread);
    objects[6]["spec"]["nodeName"] = "x".into();
    objects[2]["status"] = yaml(&format!(
        "{{expectedPods: 2, currentHealthy: 2, desiredHealthy: {}, disruptionsAllowed: {max_unavailable}}}",
        2 - max_unavailable
    ));
    objects.drain(..2);
    let in_zone = |(name, zone)| {
        node(name, &format!("metadata: {{labels: {{pool: default, zone: {zone}}}}}"))
    };
    objects.extend([("n", "one"), ("spare", "one"), ("x", "two"), ("other", "two")].map(in_zone));
    objects
}

#[test]
fn a_pod_that_its_spread_would_still_count_is_evicted_first_unless_its_budget_never_opens() {
    let outcome = |keys, max_unavailable| {
        let columns = ["/replaceFirst/outcome", "/replacement/node"];
        plan(&in_two_zones(keys, max_unavailable), "upgrade:NoExecute", &columns).remove(0)
    };
    assert_eq!(outcome("", 1), "Skipped spare");
    assert_eq!(outcome("", 0), "Replaced other");
    // Its label changes, so this spread no longer counts it, and leaves only its own zone.
    assert_eq!(outcome("pod-template-hash", 0), "Replaced spare");
}

#[test]
fn a_rollout_is_no_obstacle_and_a_detached_pod_is_still_its_replica_sets() {
    let mut objects = objects(1, "");
    objects[3] = with(objects[3].take(), "status: {replicas: 2, updatedReplicas: 1}");
    assert_eq!(plan(&objects, "upgrade:NoExecute", &COLUMNS), ["0 - Replaced m planned"]);

    objects[5]["metadata"]["ownerReferences"] = yaml(
        "[{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}, \
          {apiVersion: apps/v1, kind: ReplicaSet, name: web-h, controller: false}]",
    );
    objects[5]["metadata"]["labels"]["pod-template-hash"] = "taint-evictor-detached".into();
    let rows =
        dir(&objects).rows("plan --node=n --taint=other:NoExecute", &["/replacement/message"]);
    assert!(rows[0].starts_with("It is detached, so ReplicaSet web-h may have"), "{rows:?}");
}
