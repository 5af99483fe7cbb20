//! When pods leave.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{
    cases::{Case, HORIZON, Pods, Step},
    client::{Client, path_of},
    objects::{disruption, node_path, pod},
    secs,
};
use tokio::time::sleep_until;

use crate::test_cluster::{
    COUNTING, EVICTED, NODE, PLANNED, TestCluster, UNREACHABLE, assert_not_before,
};

/// One case on a node of its own.
pub struct Run<'a> {
    pub case: Case,
    client: &'a Client,
    /// The latest pod of each name.
    pub pods: BTreeMap<String, Value>,
}

impl<'a> Run<'a> {
    pub async fn set_up(case: Case, client: &'a Client) -> Result<Self> {
        client.add_node(&case.name).await?;
        let mut run = Self { case, client, pods: BTreeMap::new() };
        for (name, tolerations) in &run.case.pods {
            let pod = client.add_pod(&run.full_name(name), &run.case.name, tolerations).await?;
            run.pods.insert(name.clone(), pod);
        }
        Ok(run)
    }

    fn full_name(&self, pod: &str) -> String {
        format!("{}-{pod}", self.case.name)
    }

    /// The pods are left Pending, as one that is due at once may leave before its status is
    /// written.
    async fn create(&mut self, pods: &Pods) -> Result<()> {
        for (name, tolerations) in pods {
            let pod = pod(&self.full_name(name), &self.case.name, tolerations);
            self.pods.insert(name.clone(), self.client.create(&pod).await?);
        }
        Ok(())
    }

    pub async fn play_all(&mut self, start: Instant) -> Result<()> {
        for step in self.case.steps.clone() {
            self.play(&step, start).await?;
        }
        Ok(())
    }

    async fn play(&mut self, step: &Step, start: Instant) -> Result<()> {
        sleep_until((start + secs(step.at.into())).into()).await;
        if let Some(taints) = &step.taints {
            self.client.set_taints(&self.case.name, taints).await?;
        }
        for (name, tolerations) in &step.tolerations {
            self.client.set_tolerations(&self.full_name(name), tolerations).await?;
        }
        for name in step.replace.keys() {
            self.client.force_delete(&self.full_name(name)).await?;
        }
        self.create(&step.replace).await?;
        self.create(&step.create).await?;
        if step.delete_node {
            self.client.delete(&node_path(&self.case.name)).await?;
        }
        Ok(())
    }

    /// Checks every pod at the horizon: never early, and late by at most `allowance`.
    async fn judge(
        &self,
        cluster: &TestCluster,
        start: Instant,
        allowance: Duration,
    ) -> Result<()> {
        sleep_until((start + secs(HORIZON.into())).into()).await;
        for (name, want) in &self.case.want {
            let got = cluster
                .departures
                .of(&self.pods[name])
                .map(|it| it.at.saturating_duration_since(start));
            let right = match (want.map(|at| secs(at.into())), got) {
                (Some(want), Some(got)) => (want..=want + allowance).contains(&got),
                (want, got) => want == got,
            };
            println!("{}: want {want:?}, got {got:?}", self.full_name(name));
            ensure!(right, "{} left after {got:?}, not at {want:?}", self.full_name(name));
        }
        Ok(())
    }
}

#[tokio::test]
async fn each_pod_of_the_cases_leaves_at_its_second() -> Result<()> {
    let cluster = TestCluster::alone().await?;
    let _controller = cluster.start_direct(&[]).await?;
    let cases = Case::all().into_iter().filter(|case| !case.restarts()).chain(Case::conformance());
    let runs = try_join_all(cases.map(|case| Run::set_up(case, &cluster.client))).await?;
    assert_eq!(runs.len(), 19 + 6);
    let start = Instant::now();
    try_join_all(runs.into_iter().map(async |mut run| {
        run.play_all(start).await?;
        run.judge(&cluster, start, secs(1.0)).await
    }))
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_countdown_survives_a_restart() -> Result<()> {
    let cluster = TestCluster::alone().await?;
    let mut controller = cluster.start_direct(&[]).await?;
    let case = Case::all().into_iter().find(Case::restarts).unwrap();
    let mut run = Run::set_up(case.clone(), &cluster.client).await?;
    let start = Instant::now();
    for step in &case.steps {
        run.play(step, start).await?;
        if step.restart {
            drop(controller);
            controller = cluster.start_direct(&[]).await?;
        }
    }
    run.judge(&cluster, start, secs(1.5)).await
}

#[tokio::test]
async fn a_pod_that_a_finalizer_keeps_shows_the_disruption_condition() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _controller = cluster.start(&[]).await?;
    let mut manifest = pod("p", NODE, &json!([]));
    manifest["metadata"]["finalizers"] = json!(["taint-evictor.test/keep"]);
    let pod = cluster.client.run_pod(&manifest).await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&pod, EVICTED).await?;
    let kept = cluster.client.force_delete("p").await?;
    assert_eq!(disruption(&cluster.client.get(&path_of(&kept)?).await?), ("True", EVICTED));
    Ok(())
}

#[tokio::test]
async fn on_restart_reset_counts_from_start_up() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 4).await?;
    let tainted = cluster.taint(PLANNED).await?;
    sleep_until((tainted + secs(3.0)).into()).await;
    let started = Instant::now();
    let _controller = cluster.start(&["--on-restart=reset"]).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, started, secs(4.0));
    Ok(())
}

#[tokio::test]
async fn a_backdated_time_added_does_not_shorten_a_resumed_countdown() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 3).await?;
    // Long enough that the pod's own stamps cannot be what holds it.
    tokio::time::sleep(secs(3.0)).await;
    let tainted = Instant::now();
    let taint = json!({"key": "k", "effect": "NoExecute", "timeAdded": "2001-01-01T00:00:00Z"});
    cluster.client.patch(&node_path(NODE), &json!({"spec": {"taints": [taint]}})).await?;
    let _controller = cluster.start(&[]).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, tainted, secs(3.0));
    Ok(())
}

#[tokio::test]
async fn an_unreachable_taint_found_at_start_up_waits_for_the_recovery_grace() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.taint(UNREACHABLE).await?;
    let started = Instant::now();
    let controller = cluster.start(&["--recovery-grace=4s"]).await?;
    controller.wait_for_metric(COUNTING, 1).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, started, secs(4.0));
    Ok(())
}

#[tokio::test]
async fn the_default_flags_time_pods_that_the_api_server_left_bare() -> Result<()> {
    let cluster =
        TestCluster::with_flags(&["--disable-admission-plugins=DefaultTolerationSeconds"]).await?;
    let _controller = cluster.start(&["--default-unreachable-toleration-seconds=2"]).await?;
    let pod = cluster.client.add_pod("p", NODE, &json!([])).await?;
    assert!(pod["spec"]["tolerations"].is_null());
    let tainted = cluster.taint(UNREACHABLE).await?;
    assert_not_before(cluster.leaves(&pod, EVICTED).await?.at, tainted, secs(2.0));
    Ok(())
}

#[tokio::test]
async fn overriding_the_stock_defaults_shortens_the_api_servers_300_seconds() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let flags = ["--override-stock-defaults", "--default-unreachable-toleration-seconds=2"];
    let controller = cluster.start(&flags).await?;
    let stock = cluster.client.add_pod("stock", NODE, &json!([])).await?;
    cluster.pod("own", 300).await?;
    let tainted = cluster.taint(UNREACHABLE).await?;
    assert_not_before(cluster.leaves(&stock, EVICTED).await?.at, tainted, secs(2.0));
    controller.wait_for_metric(COUNTING, 1).await
}
