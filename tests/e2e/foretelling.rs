//! `plan` on a live cluster, and what then happens there.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    control_plane::{ADMIN, CONTROLLER, write_kubeconfig},
    controller::isolated,
    objects::{condition, node_path, pod, tolerating},
    proxy::{Fault, Gate},
    secs,
    snapshots::{Printed, cores, node, printed, with, workload},
    wait_for, wait_until,
};

use crate::test_cluster::{HELD, NODE, TestCluster, assert_not_before, binary};

const PODS: &str = "/api/v1/namespaces/default/pods";
const TAINTS: [&str; 2] = ["k:NoSchedule", "k:NoExecute"];

/// As `user`, through the proxy.
fn plan(cluster: &TestCluster, user: &str) -> Result<Command> {
    let user = json!({"token": cluster.plane.token(user)});
    let kubeconfig = write_kubeconfig(cluster.plane.dir(), &cluster.proxy.cluster(), &user)?;
    let mut plan = isolated(binary(), cluster.plane.dir());
    plan.args(["plan", "-o=json", "--node", NODE, "--taint", &TAINTS.join(",")]);
    plan.arg("--kubeconfig").arg(kubeconfig);
    Ok(plan)
}

/// The proxy runs on this test's thread, so the command is waited for on another.
async fn output_of(mut command: Command) -> Result<Printed> {
    Ok(tokio::task::spawn_blocking(move || printed(&mut command)).await?)
}

/// Puts seven ready pods on the only node, and then adds two more nodes.
async fn populate(cluster: &TestCluster) -> Result<Vec<Value>> {
    let client = &cluster.client;
    let room = json!({"status": {"allocatable": {"cpu": 16, "memory": "8Gi", "pods": 110}}});
    client.patch(&format!("{}/status", node_path(NODE)), &room).await?;
    let ssd = "{weight: 50, preference: {matchExpressions: [{key: disk, operator: Exists}]}}";
    let likes_ssd = format!(
        "affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{ssd}]}}}}"
    );
    let staying = |seconds| format!("tolerations: {}, {}", tolerating("k", seconds), cores("3"));
    let sets = [
        ("fast", format!("{likes_ssd}, {}", cores("2"))),
        ("second", staying(Some(2))),
        ("third", staying(Some(4))),
        ("unlimited", staying(None)),
    ];
    for (name, spec) in sets {
        client.create(&workload("ReplicaSet", name, &spec)).await?;
    }
    client.create(&with(workload("ReplicaSet", "guarded", ""), "spec: {replicas: 2}")).await?;
    client.create(&pod("bare", NODE, &json!([]))).await?;
    client.add_budget("guard", "guarded").await?;
    let bound = wait_for("seven pods on the node", async || {
        let pods = client.list(&format!("{PODS}?fieldSelector=spec.nodeName={NODE}")).await?;
        Ok(Some(pods).filter(|it| it.len() == 7))
    });
    let mut pods = Vec::new();
    for pod in bound.await? {
        pods.push(client.make_ready(&with(pod, "apiVersion: v1, kind: Pod")).await?);
    }
    client.create(&node("plain", "")).await?;
    client.create(&node("ssd", "metadata: {labels: {disk: ssd}}")).await?;
    Ok(pods)
}

#[tokio::test]
async fn what_happens_after_the_taint_is_what_the_plan_foretold() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _scheduler = cluster.plane.start_scheduler(&[])?;
    let _replica_sets = cluster.plane.start_controllers("replicaset-controller", &[])?;
    let controller = cluster.start_direct(&[]).await?;
    let before = populate(&cluster).await?;

    let live = output_of(plan(&cluster, ADMIN)?).await?.out;
    let snapshot = cluster.plane.kubectl(&["get", "namespaces,nodes,pods,pdb", "-A", "-o=yaml"])?;
    fs::write(cluster.plane.dir().join("cluster.yaml"), snapshot)?;
    assert_eq!(printed(plan(&cluster, ADMIN)?.arg("--snapshot=cluster.yaml")).out, live);
    let dump = format!("--output-directory={}", cluster.plane.dir().join("dump").display());
    for format in ["-o=json", "-o=yaml"] {
        cluster.plane.kubectl(&[
            "cluster-info",
            "dump",
            "-A",
            format,
            &format!("{dump}{format}"),
        ])?;
        let dumped = printed(plan(&cluster, ADMIN)?.arg(format!("--snapshot=dump{format}")));
        assert_eq!(dumped.out.matches("afterSeconds").count(), before.len(), "{}", dumped.err);
    }
    assert!(cluster.proxy.calls("").iter().all(|call| call.line.starts_with("GET ")));

    let tainted = std::time::Instant::now();
    cluster.client.set_taints(NODE, &TAINTS).await?;
    let (planned, mut fates, mut staying) = (serde_json::from_str::<Value>(&live)?, vec![], vec![]);
    for entry in planned["pods"].as_array().unwrap() {
        let pod = before.iter().find(|it| it["metadata"]["name"] == entry["name"]).unwrap();
        let Some(after) = entry["afterSeconds"].as_f64().filter(|_| entry["heldBy"].is_null())
        else {
            fates.push(entry["heldBy"].as_str().unwrap_or("stays"));
            staying.push(pod);
            continue;
        };
        assert_not_before(cluster.departures.wait_for(pod).await?.at, tainted, secs(after));
        let foretold = &entry["replacement"];
        fates.push(foretold["node"].as_str().or(foretold["verdict"].as_str()).unwrap());
        if foretold["verdict"] != "NotRecreated" {
            let new = replacement_of(&cluster, pod).await?;
            let message = condition(&new, "PodScheduled")["message"].as_str().unwrap_or_default();
            assert_eq!(new["spec"]["nodeName"], foretold["node"]);
            // Before 1.34 the scheduler names the taint.
            let message = message.replace("taint {k: }", "taint(s)");
            assert!(message.starts_with(foretold["message"].as_str().unwrap()), "{message}");
        }
    }
    assert_eq!(fates, ["NotRecreated", "ssd", "plain", "Unschedulable", "guard", "guard", "stays"]);
    controller.wait_for_metric(HELD, 2).await?;
    assert!(staying.iter().all(|pod| cluster.departures.of(pod).is_none()));
    assert_eq!(cluster.client.list(PODS).await?.len(), before.len() + 3);
    Ok(())
}

/// The other pod of its app, once the scheduler has had its say.
async fn replacement_of(cluster: &TestCluster, old: &Value) -> Result<Value> {
    let siblings =
        format!("{PODS}?labelSelector=app={}", old["metadata"]["labels"]["app"].as_str().unwrap());
    wait_for("a replacement", async || {
        let mut pods = cluster.client.list(&siblings).await?.into_iter();
        let new = pods.find(|it| it["metadata"]["uid"] != old["metadata"]["uid"]);
        Ok(new.filter(|it| !condition(it, "PodScheduled").is_null()))
    })
    .await
}

/// The API server keeps an annotation's bytes as they come.
fn pod_that_is_not_utf8() -> Vec<u8> {
    let message = |fields: &[(u8, &[u8])]| -> Vec<u8> {
        let encode = |&(tag, bytes): &(u8, &[u8])| {
            [&[tag << 3 | 2, i8::try_from(bytes.len()).unwrap().cast_unsigned()], bytes].concat()
        };
        fields.iter().flat_map(encode).collect()
    };
    let metadata = message(&[(1, b"odd"), (12, &message(&[(1, b"note"), (2, b"caf\xe9")]))]);
    let spec = message(&[(2, &message(&[(1, b"main"), (2, b"none")])), (10, NODE.as_bytes())]);
    let (kind, pod) = (message(&[(1, b"v1"), (2, b"Pod")]), message(&[(1, &metadata), (2, &spec)]));
    [b"k8s\0", &*message(&[(1, &kind), (2, &pod)])].concat()
}

#[tokio::test]
async fn a_live_plan_reads_every_page_through_a_compaction_and_names_a_missing_permission()
-> Result<()> {
    let cluster = TestCluster::with_flags(&["--etcd-compaction-interval=2s"]).await?;
    cluster.client.post_protobuf(PODS, pod_that_is_not_utf8()).await?;
    for index in 1..1010 {
        cluster.client.create(&pod(&format!("p-{index}"), NODE, &json!([]))).await?;
    }
    let denied = output_of(plan(&cluster, CONTROLLER)?).await?;
    assert!(
        denied.code == 1 && denied.err.contains("cannot list namespaces: RBAC"),
        "{}",
        denied.err
    );

    // The further kinds it can do without.
    cluster.plane.kubectl(&[
        "create",
        "clusterrole",
        "reader",
        "--verb=list",
        "--resource=namespaces,pdb",
    ])?;
    cluster.plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "reader",
        "--clusterrole=reader",
        "--user",
        CONTROLLER,
    ])?;
    let planned = wait_for("RBAC to take effect", async || {
        Ok(Some(output_of(plan(&cluster, CONTROLLER)?).await?).filter(|it| it.code == 0))
    });
    let Printed { out, err, .. } = planned.await?;
    // No pod has an owner or a claim, so it has no use for those.
    let unread = "limitranges, resourcequotas, priorityclasses, deviceclasses";
    assert_eq!(
        err,
        format!("warning: not allowed to list {unread}, so the answer does without them\n")
    );
    let planned: Value = serde_json::from_str(&out)?;
    assert_eq!(planned["pods"].as_array().map(Vec::len), Some(1010));
    assert!(!cluster.proxy.calls("/api/v1/pods metadata.name%3Dodd").is_empty());

    let (gate, second_page) = (Gate::shut(), "/api/v1/pods continue=");
    let earlier = cluster.proxy.calls(second_page).len();
    cluster.proxy.inject(second_page, 1, Fault::HoldRequest(gate.clone()));
    let expire_its_token = async {
        let call = cluster.proxy.arrived(second_page, earlier + 1).await?.remove(earlier);
        cluster.client.create(&pod("elsewhere", "other", &json!([]))).await?;
        let path = call.line.trim_start_matches("GET ");
        wait_until("compaction", async || Ok(cluster.client.fetch(path).await?.0 == 410)).await?;
        gate.set_open(true);
        Ok(())
    };
    let (resumed, ()) = tokio::try_join!(output_of(plan(&cluster, ADMIN)?), expire_its_token)?;
    assert_eq!(cluster.proxy.calls(second_page)[earlier].code, Some(410));
    assert_eq!((&*resumed.err, resumed.out), ("", out));
    Ok(())
}
