//! Starting, stopping and the probes.

use anyhow::Result;
use rustix::process::Signal;
use testbed::{
    control_plane::CONTROLLER,
    proxy::{Fault, Gate},
};

use crate::stage::{DELETED, DUE, EVICTED, PLANNED, Stage, UNREACHABLE};

#[tokio::test]
async fn an_api_server_that_is_down_is_waited_for() -> Result<()> {
    let mut stage = Stage::new().await?;
    stage.plane.kill_api_server();
    let kubeconfig = stage.plane.kubeconfig(CONTROLLER)?;
    let mut impatient = stage.launch_with(&kubeconfig, &[]).await?;
    let controller = stage.launch_with(&kubeconfig, &[]).await?;

    let line = controller.logged("waiting for the API server").await?;
    assert!(line["cause"].to_string().contains("Connection refused"), "{line}");
    assert!(!controller.is_ready().await? && controller.admin.is_ok("/healthz").await);
    assert_eq!(controller.metric("taint_evictor_in_sync").await?, Some(0.0));
    assert!(impatient.stop().await?.success());
    stage.plane.restart_api_server().await?;
    controller.wait_for_readiness(true).await
}

#[tokio::test]
async fn a_missing_permission_is_named_and_waited_for() -> Result<()> {
    let stage = Stage::new().await?;
    for right @ (resource, verb) in
        [("nodes", "list"), ("nodes", "watch"), ("pods", "list"), ("pods", "watch")]
    {
        stage.set_right(right, false).await?;
        let controller = stage.launch(&[]).await?;
        controller.logged(&format!("cannot {verb} {resource}: RBAC")).await?;
        assert!(!controller.is_ready().await?);
        stage.set_right(right, true).await?;
        controller.wait_for_readiness(true).await?;
    }
    stage.set_right(("nodes", "get"), false).await?;
    let _controller = stage.start(&[]).await?;
    stage.pod("p", 0).await?;
    stage.taint(PLANNED).await?;
    assert!(stage.event("p", "TaintEvictionDenied").await?.contains("cannot get nodes: RBAC"));
    Ok(())
}

#[tokio::test]
async fn sigterm_finishes_the_calls_in_flight_and_begins_no_other() -> Result<()> {
    let stage = Stage::new().await?;
    let (evicted, deleted) = (stage.pod("p", 0).await?, stage.pod("web", 0).await?);
    stage.client.add_budget("guard", "web").await?;
    let mut controller = stage.start(&[]).await?;
    let gate = Gate::shut();
    for call in ["/p/eviction", "PATCH /web/status"] {
        stage.proxy.inject(call, 1, Fault::HoldRequest(gate.clone()));
    }
    stage.taint(UNREACHABLE).await?;
    for call in ["/p/eviction", "PATCH /web/status"] {
        stage.proxy.arrived(call, 1).await?;
    }

    controller.process.signal(Signal::TERM)?;
    controller.logged("stopping").await?;
    stage.pod("latecomer", 0).await?;
    controller.wait_for_metric(DUE, 3).await?;
    gate.set_open(true);
    assert_eq!(controller.process.exit().await?.code(), Some(0));
    stage.leaves(&evicted, EVICTED).await?;
    stage.leaves(&deleted, DELETED).await?;
    stage.event("p", "TaintManagerEviction").await?;
    assert!(stage.proxy.calls("latecomer").is_empty());
    Ok(())
}
