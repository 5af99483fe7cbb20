//! Starting, stopping and the probes.

use anyhow::Result;
use rustix::process::Signal;
use testbed::{
    control_plane::CONTROLLER,
    proxy::{Fault, Gate},
};

use crate::test_cluster::{DELETED, DUE, EVICTED, PLANNED, TestCluster, UNREACHABLE};

#[tokio::test]
async fn an_api_server_that_is_down_is_waited_for() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    cluster.plane.kill_api_server();
    let kubeconfig = cluster.plane.kubeconfig(CONTROLLER)?;
    let mut impatient = cluster.launch_with(&kubeconfig, &[]).await?;
    let controller = cluster.launch_with(&kubeconfig, &[]).await?;

    let line = controller.logged("waiting for the API server").await?;
    assert!(line["cause"].to_string().contains("Connection refused"), "{line}");
    assert!(!controller.is_ready().await? && controller.admin.is_ok("/healthz").await);
    assert_eq!(controller.metric("taint_evictor_in_sync").await?, Some(0.0));
    assert!(impatient.stop().await?.success());
    cluster.plane.restart_api_server().await?;
    controller.wait_for_readiness(true).await
}

#[tokio::test]
async fn a_missing_permission_is_named_and_waited_for() -> Result<()> {
    let cluster = TestCluster::new().await?;
    for right @ (resource, verb) in
        [("nodes", "list"), ("nodes", "watch"), ("pods", "list"), ("pods", "watch")]
    {
        cluster.set_right(right, false).await?;
        let controller = cluster.launch(&[]).await?;
        controller.logged(&format!("cannot {verb} {resource}: RBAC")).await?;
        assert!(!controller.is_ready().await?);
        cluster.set_right(right, true).await?;
        controller.wait_for_readiness(true).await?;
    }
    cluster.set_right(("nodes", "get"), false).await?;
    let _controller = cluster.start(&[]).await?;
    cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    assert!(cluster.event("p", "TaintEvictionDenied").await?.contains("cannot get nodes: RBAC"));
    Ok(())
}

#[tokio::test]
async fn sigterm_finishes_the_calls_in_flight_and_begins_no_other() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (evicted, deleted) = (cluster.pod("p", 0).await?, cluster.pod("web", 0).await?);
    cluster.client.add_budget("guard", "web").await?;
    let mut controller = cluster.start(&[]).await?;
    let gate = Gate::shut();
    for call in ["/p/eviction", "PATCH /web/status"] {
        cluster.proxy.inject(call, 1, Fault::HoldRequest(gate.clone()));
    }
    cluster.taint(UNREACHABLE).await?;
    for call in ["/p/eviction", "PATCH /web/status"] {
        cluster.proxy.arrived(call, 1).await?;
    }

    controller.process.signal(Signal::TERM)?;
    controller.logged("stopping").await?;
    cluster.pod("latecomer", 0).await?;
    controller.wait_for_metric(DUE, 3).await?;
    gate.set_open(true);
    assert_eq!(controller.process.exit().await?.code(), Some(0));
    cluster.leaves(&evicted, EVICTED).await?;
    cluster.leaves(&deleted, DELETED).await?;
    cluster.event("p", "TaintManagerEviction").await?;
    assert!(cluster.proxy.calls("latecomer").is_empty());
    Ok(())
}
