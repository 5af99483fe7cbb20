//! Two replicas, each with only the token of the manifests' service account.

use std::time::Instant;

use anyhow::Result;
use rustix::process::Signal;
use serde_json::json;
use testbed::{
    controller::Controller,
    objects::pod,
    proxy::{Fault, Gate, Proxy},
    secs, wait_for,
};

use crate::test_cluster::{
    COUNTING, DELETED, DUE, EVICTED, HELD, NODE, PLANNED, REMOVED, TestCluster, UNREACHABLE,
    assert_not_before,
};

const LEADER: &str = "taint_evictor_leader";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/taint-evictor/leases/taint-evictor";

/// A replica behind a proxy of its own.
struct Replica {
    controller: Controller,
    proxy: Proxy,
}

impl Replica {
    async fn start(cluster: &TestCluster, flags: &[&str]) -> Result<Self> {
        let proxy = Proxy::start(&cluster.plane).await?;
        let kubeconfig = cluster.plane.service_account_kubeconfig(&proxy.cluster()).await?;
        let mut command = cluster.command();
        command.env_remove("TAINT_EVICTOR_LEADER_ELECT").env("KUBECONFIG", kubeconfig).args(flags);
        let controller =
            Controller::start(&mut command, cluster.plane.dir()).await?.ready().await?;
        Ok(Self { controller, proxy })
    }

    /// The calls that are not reads, nor about the Lease.
    fn writes(&self) -> Vec<String> {
        let lines = self.proxy.calls("").into_iter().map(|call| call.line);
        lines.filter(|line| !line.starts_with("GET") && !line.contains(LEASE)).collect()
    }
}

/// A leader and a standby.
async fn pair(cluster: &TestCluster, flags: &[&str]) -> Result<(Replica, Replica)> {
    cluster.plane.apply_manifests(&[])?;
    let leader = Replica::start(cluster, flags).await?;
    leader.controller.wait_for_metric(LEADER, 1).await?;
    let standby = Replica::start(cluster, flags).await?;
    standby.controller.logged("standing by").await?;
    assert_eq!(standby.controller.metric(LEADER).await?, Some(0.0));
    Ok((leader, standby))
}

#[tokio::test]
async fn the_leader_removes_by_both_paths_and_hands_over_within_three_seconds_of_sigterm()
-> Result<()> {
    let cluster = TestCluster::alone().await?;
    let (mut first, second) = pair(&cluster, &[]).await?;
    let (plain, guarded) = (cluster.pod("plain", 0).await?, cluster.pod("web", 0).await?);
    let timed = cluster.pod("timed", 6).await?;
    cluster.pod("slow", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    let gate = Gate::shut();
    first.proxy.inject("/slow/eviction", 1, Fault::HoldReply(gate.clone()));
    let tainted = cluster.taint(UNREACHABLE).await?;
    cluster.leaves(&plain, EVICTED).await?;
    cluster.leaves(&guarded, DELETED).await?;
    cluster.event("web", "TaintManagerEviction").await?;
    second.controller.wait_for_metric(COUNTING, 1).await?;
    assert_eq!(second.writes(), [""; 0]);

    // A call in flight does not hold up the hand-over, and is still waited for.
    let signalled = Instant::now();
    first.controller.process.signal(Signal::TERM)?;
    second.controller.wait_for_metric(LEADER, 1).await?;
    assert!(signalled.elapsed() < secs(3.0), "{:?}", signalled.elapsed());
    gate.set_open(true);
    assert!(first.controller.process.exit().await?.success());
    cluster.event("slow", "TaintManagerEviction").await?;

    let left = cluster.leaves(&timed, EVICTED).await?.at - tainted;
    assert!((secs(6.0)..secs(7.0)).contains(&left), "{left:?}");
    let lease = cluster.client.get(LEASE).await?;
    assert_eq!(lease["spec"]["leaseTransitions"], 1);
    assert_eq!(lease["metadata"]["labels"]["app.kubernetes.io/name"], "taint-evictor");
    Ok(())
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_within_twenty_seconds_and_does_nothing_when_it_thaws()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let (first, second) = pair(&cluster, &["--pdb-timeout=never"]).await?;
    let pod = cluster.pod("p", 3).await?;
    cluster.pod("web", 3).await?;
    cluster.client.add_budget("guard", "web").await?;
    cluster.taint(PLANNED).await?;
    first.proxy.answered("POST /events", 2).await?;

    first.controller.process.signal(Signal::STOP)?;
    let (frozen, writes) = (Instant::now(), first.writes());
    let left = cluster.leaves(&pod, EVICTED).await?.at - frozen;
    assert!((secs(10.0)..secs(20.0)).contains(&left), "{left:?}");

    first.controller.process.signal(Signal::CONT)?;
    first.controller.logged("standing by").await?;
    first.controller.wait_for_metric(DUE, 1).await?;
    assert_eq!((first.writes(), first.controller.metric(LEADER).await?), (writes, Some(0.0)));
    assert_eq!(second.controller.metric(LEADER).await?, Some(1.0));
    Ok(())
}

const QUICK: [&str; 3] = [
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
async fn a_leader_that_is_cut_off_from_the_lease_stops_before_the_standby_begins() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (first, second) = pair(&cluster, &QUICK).await?;
    first.proxy.inject("/leases/", usize::MAX, Fault::HoldRequest(Gate::shut()));
    cluster.taint(PLANNED).await?;

    // A stream of pods that are due at once shows who is acting.
    let mut made = 0;
    let takeover = wait_for("the standby to act", async || {
        made += 1;
        let pod = pod(&format!("p{made}"), NODE, &json!([]));
        cluster.client.create(&pod).await?;
        Ok(second.proxy.calls("/eviction").first().map(|call| call.at))
    })
    .await?;
    let last = first.proxy.calls("POST").last().unwrap().at;
    assert_not_before(takeover, last, secs(1.0));
    assert_eq!(first.controller.metric(LEADER).await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn a_replica_that_leads_again_starts_its_time_outs_again() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (first, mut second) = pair(&cluster, &[&QUICK[..], &["--pdb-timeout=6s"]].concat()).await?;
    let pod = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    cluster.taint(PLANNED).await?;
    first.controller.wait_for_metric(HELD, 1).await?;
    first.proxy.inject("/leases/", usize::MAX, Fault::Cut);
    second.controller.wait_for_metric(HELD, 1).await?;

    first.proxy.heal();
    let handed_back = Instant::now();
    second.controller.stop().await?;
    assert_not_before(cluster.leaves(&pod, DELETED).await?.at, handed_back, secs(6.0));
    Ok(())
}

#[tokio::test]
async fn after_a_crash_the_standby_keeps_the_deadline_that_a_restart_would_lose() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (first, second) = pair(&cluster, &[&QUICK[..], &["--on-restart=reset"]].concat()).await?;
    cluster.pod("p", 600).await?;
    cluster.taint(PLANNED).await?;
    let deadline = async |replica: &Replica| {
        let line = replica.controller.logged("eviction scheduled").await?;
        anyhow::Ok(serde_json::from_value::<chrono::DateTime<chrono::Utc>>(
            line["deadline"].clone(),
        )?)
    };
    let before = deadline(&first).await?;
    drop(first);
    assert!((deadline(&second).await? - before).num_seconds().abs() <= 1);
    Ok(())
}

#[tokio::test]
async fn applying_again_or_deleting_the_lease_does_not_end_the_leadership() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (first, _second) = pair(&cluster, &QUICK).await?;
    let holder =
        async || anyhow::Ok(cluster.client.get(LEASE).await?["spec"]["holderIdentity"].take());
    let before = holder().await?;
    cluster.plane.apply_manifests(&[])?;
    assert_eq!(holder().await?, before);

    cluster.client.delete(LEASE).await?;
    assert_eq!(wait_for("a new Lease", async || Ok(holder().await.ok())).await?, before);
    cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    first.controller.wait_for_metric(REMOVED, 1).await
}

#[tokio::test]
async fn without_the_right_to_its_lease_a_replica_says_so_and_removes_nothing() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    let controller =
        cluster.start(&["--leader-elect", "--leader-elect-resource-namespace=kube-system"]).await?;
    assert_eq!(
        controller.logged("cannot get leases: RBAC").await?["lease"],
        "kube-system/taint-evictor"
    );
    cluster.proxy.answered("/leases/", 2).await?;
    assert_eq!((controller.metric(DUE).await?, cluster.proxy.calls("POST").len()), (Some(1.0), 0));
    Ok(())
}
