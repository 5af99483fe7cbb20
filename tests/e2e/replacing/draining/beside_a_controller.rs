//! `taint-evictor drain` on a cluster that has the controller too.

use std::path::Path;

use anyhow::Result;
use rustix::process::Signal;
use testbed::{controller::Controller, secs};

use super::ends;
use crate::replacing::{
    POLICY, REQUESTED, WorkloadCluster, eventually,
    runner::{run_all, scenarios},
};

const UNBLOCKING: &str =
    "[{name: drains, match: {taints: [node.kubernetes.io/unschedulable]}, unblockDrain: true}]";

#[tokio::test]
async fn a_controller_leaves_the_commands_pods_to_it_until_their_time_out() -> Result<()> {
    let (cluster, drainer) = &WorkloadCluster::stock().await?;
    cluster.base.plane.apply_manifests(&["replace-first"])?;
    for (name, rules) in
        [("plain", "[{name: all, replaceFirst: true}]"), ("unblocking", UNBLOCKING)]
    {
        cluster.set_rules(rules)?;
        let controller = &cluster.start(&[POLICY]).await?;
        let killed = format!("{name}-killed");
        run_all(scenarios![
            the_command_finishes(cluster, drainer, controller, name),
            a_killed_commands_pod_is_put_back(cluster, drainer, &killed),
        ])
        .await?;
    }
    Ok(())
}

async fn the_command_finishes(
    cluster: &WorkloadCluster,
    drainer: &Path,
    controller: &Controller,
    name: &str,
) -> Result<()> {
    let app = cluster.app(name).await?;
    app.hold();
    let drain = app.drain(drainer, "")?;
    app.wait_for_detached(1).await?;
    // Nothing is to happen, for longer than `unblockDrain` waits and a cordon may take to be seen.
    tokio::time::sleep(secs(7.0)).await;
    assert!(controller.metric("taint_evictor_detached_pods").await? >= Some(1.0));
    app.release();
    ends(drain, 0, &["1 moved with no downtime"]).await?;
    app.was_never_put_back().await?;
    assert_eq!(app.events("Pod", REQUESTED).await?.len(), 1);
    app.comes_safely_to(0, 1).await
}

async fn a_killed_commands_pod_is_put_back(
    cluster: &WorkloadCluster,
    drainer: &Path,
    name: &str,
) -> Result<()> {
    let app = cluster.app(name).await?;
    app.hold();
    let drain = app.drain(drainer, "--replace-timeout=6s")?;
    app.wait_for_detached(1).await?;
    drain.signal(Signal::KILL)?;
    if name.starts_with("unblocking") {
        // The rule has a use for the pod, so the controller carries on with it.
        app.release();
        return app.comes_safely_to(0, 1).await;
    }
    eventually("the put-back", async || Ok(app.detached_pod().await.is_err())).await?;
    app.is_as_it_was().await
}
