//! The ways in which `taint-evictor drain` finishes, and what it refuses to begin.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};
use testbed::{
    control_plane::{ADMIN, CONTROLLER},
    objects::node_path,
    snapshots::{apart, with},
    workloads::deployment,
};

use super::ends;
use crate::replacing::{
    REQUESTED, WorkloadCluster, prints,
    runner::{run_all, scenarios},
};

const HOST: &str = "kubernetes.io/hostname";
const BY_NAME: &str = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
    nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [named-old]}]}]}}}";

#[tokio::test]
async fn the_command_ends_with_0_once_it_is_safe_to_reboot() -> Result<()> {
    let (cluster, drainer) = &WorkloadCluster::stock().await?;
    cluster.runners.kubelets.set_start_up(Duration::from_secs(1));
    run_all(scenarios![
        a_single_replica_moves_with_no_downtime(cluster, drainer),
        a_dry_run_changes_nothing(cluster),
        a_second_run_goes_on_after_sigkill(cluster, drainer),
        two_commands_never_count_on_the_same_replacement(cluster, drainer),
        nodes_are_cordoned_together_so_that_no_pod_moves_twice(cluster, drainer),
        it_waits_until_an_interrupted_workload_is_back(cluster, drainer),
        a_second_run_waits_for_what_the_first_interrupted(cluster, drainer),
        a_pod_that_only_this_node_can_take_is_named(
            cluster,
            drainer,
            "apart",
            2,
            &apart("web", HOST)
        ),
        a_pod_that_only_this_node_can_take_is_named(cluster, drainer, "named", 1, BY_NAME),
        it_waits_for_the_volumes_of_the_pods_that_left(cluster, drainer),
        a_pod_selector_and_a_policy_leave_pods_alone(cluster, drainer),
        a_bare_pod_is_refused_unless_it_is_forced(cluster, drainer),
        what_is_missing_is_named_before_anything_changes(cluster, drainer),
    ])
    .await
}

async fn a_single_replica_moves_with_no_downtime(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("single").await?;
    app.hold();
    let mut drain = app.drain(drainer, "--ignore-daemonsets --delete-emptydir-data=true")?;
    prints(&mut drain, "waiting for its replacement").await?;
    let marks = app.detached_pod().await?["metadata"]["annotations"].take();
    let [at, until] = ["at", "until"].map(|it| {
        marks[format!("taint-evictor/detached-{it}")]
            .as_str()
            .unwrap()
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    });
    assert_eq!((until - at).num_seconds(), 300);
    app.release();
    let words = [
        "Ready on single-new first",
        "1 moved with no downtime, 0 interrupted",
        "It is safe to reboot.",
    ];
    let output = ends(drain, 0, &words).await?;
    assert!(!output.contains("warning") && !output.contains('\x1b'), "{output}");
    assert!(app.is_cordoned("old").await? && !app.client.is_ok(&app.pod_path()).await);
    app.tells_on("Deployment", REQUESTED, app.pod_name()).await?;
    app.comes_safely_to(0, 1).await
}

async fn a_dry_run_changes_nothing(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("dry").await?;
    app.add_pod("bare", "").await?;
    let admin = cluster.base.plane.kubeconfig(ADMIN)?;
    let words =
        ["Fits: dry-new", "1 replaced first. 1 blocked.", "no controller", "nothing has changed"];
    ends(app.drain(&admin, "--dry-run=server")?, 0, &words).await?;
    assert!(!app.is_cordoned("old").await?);
    assert_eq!(app.pods().await?.len(), 2);
    Ok(())
}

async fn a_second_run_goes_on_after_sigkill(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("killed").await?;
    app.hold();
    let mut first = app.drain(drainer, "--pod-selector=app=web")?;
    app.wait_for_detached(1).await?;
    first.signal(Signal::KILL)?;
    first.exit().await?;
    let mut second = app.drain(drainer, "--pod-selector=app=web")?;
    prints(&mut second, "waiting for its replacement").await?;
    app.release();
    ends(second, 0, &["1 moved with no downtime"]).await?;
    app.was_never_put_back().await?;
    app.comes_safely_to(0, 1).await
}

async fn two_commands_never_count_on_the_same_replacement(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let spec = format!(
        "spec: {{strategy: {{rollingUpdate: {{maxSurge: 2}}}}, template: {{spec: {{{}}}}}}}",
        apart("web", HOST)
    );
    let app =
        cluster.app_of("pair", &with(deployment("pair", "web", 1), &spec), &Value::Null).await?;
    app.change(json!({"replicas": 2})).await?;
    cluster.runners.endpoints.wait_for("pair/web", 2).await?;
    let drains = [app.drain(drainer, "")?, cluster.launch(drainer, "drain pair-new")?];
    app.wait_for_detached(2).await?;

    // This has room for only one of the two replacements.
    app.client.add_pool_node("pair-third", "pair").await?;
    app.wait_for_detached(1).await?;
    app.client.add_pool_node("pair-fourth", "pair").await?;
    for drain in drains {
        ends(drain, 0, &["1 moved with no downtime"]).await?;
    }
    app.comes_safely_to(0, 2).await
}

async fn nodes_are_cordoned_together_so_that_no_pod_moves_twice(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("both").await?;
    let mut drain = cluster.launch(drainer, "drain -l pool=both")?;
    prints(&mut drain, "has no node").await?;
    app.client.add_pool_node("both-third", "both").await?;
    let words = [
        "Node both-new was drained",
        "Ready on both-third first",
        "kubectl uncordon both-new both-old",
    ];
    ends(drain, 0, &words).await?;
    assert_eq!(app.events("Pod", REQUESTED).await?.len(), 1);
    app.comes_safely_to(0, 1).await
}

async fn it_waits_until_an_interrupted_workload_is_back(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.unguarded_app("plain", 2).await?;
    app.hold();
    let mut drain = app.drain(drainer, "--replace-first=false")?;
    let short = "plain/Deployment/web: 0 of 2 pods are Ready; web-";
    prints(&mut drain, short).await?;
    app.release();
    ends(
        drain,
        0,
        &["Deployment/web was short of a Ready pod for", "0 moved with no downtime, 2 interrupted"],
    )
    .await?;
    assert!(app.pods().await?.iter().all(|it| it["status"]["phase"] == "Running"));
    assert!(app.events("Pod", REQUESTED).await?.is_empty());
    Ok(())
}

async fn a_second_run_waits_for_what_the_first_interrupted(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.recreated_app("again", &Value::Null).await?;
    app.hold();
    for _ in 0..2 {
        let mut drain = app.drain(drainer, "")?;
        prints(&mut drain, "again/Deployment/web: 0 of 1 pods are Ready; web-").await?;
        drain.signal(Signal::INT)?;
        ends(drain, 3, &["recovering"]).await?;
    }
    app.release();
    ends(app.drain(drainer, "")?, 0, &["It is safe to reboot."]).await?;
    assert!(
        !app.client.get(&node_path("again-old")).await?["metadata"]["annotations"]
            .to_string()
            .contains("drain")
    );
    Ok(())
}

async fn a_pod_that_only_this_node_can_take_is_named(
    cluster: &WorkloadCluster,
    drainer: &Path,
    name: &str,
    replicas: usize,
    spec: &str,
) -> Result<()> {
    let spec = format!("spec: {{strategy: {{type: Recreate}}, template: {{spec: {{{spec}}}}}}}");
    let app = cluster.app_of(name, &with(deployment(name, "web", 1), &spec), &Value::Null).await?;
    app.change(json!({"replicas": replicas})).await?;
    app.serves_with(replicas).await?;
    ends(app.drain(drainer, "")?, 0, &["Only this node can take it, so Deployment/web is short"])
        .await?;
    Ok(())
}

async fn it_waits_for_the_volumes_of_the_pods_that_left(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("disks").await?;
    let attachment = app.attach_two_volumes().await?;
    let mut drain = app.drain(drainer, "")?;
    prints(&mut drain, "volume disks-left (VolumeAttachment csi-disks-left): waiting").await?;
    app.client.delete(&attachment).await?;
    let output = ends(drain, 0, &["It tolerates the cordon. A reboot will interrupt it."]).await?;
    assert!(!output.contains("disks-kept"), "{output}");
    Ok(())
}

async fn a_pod_selector_and_a_policy_leave_pods_alone(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("some").await?;
    let other = app.add_pod("other", "").await?;
    let rule = "{name: keep, match: {namespaces: [some]}, ignore: true}";
    let policy = format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rule}]}}");
    fs::write(cluster.base.plane.dir().join("keep.yaml"), policy)?;
    let words = ["0 moved", "2 staying", "A reboot will interrupt the others."];
    ends(app.drain(drainer, "--force --policy=keep.yaml")?, 0, &words).await?;

    let hash = app.pod["metadata"]["labels"]["pod-template-hash"].as_str().unwrap();
    let drain = app.drain(drainer, &format!("--pod-selector=pod-template-hash={hash}"))?;
    let output =
        ends(drain, 0, &["1 moved with no downtime", "The selected pods have left"]).await?;
    assert!(!output.contains("safe to reboot"), "{output}");
    assert!(app.client.get(&app.path_of(&other)).await?["metadata"]["deletionTimestamp"].is_null());
    Ok(())
}

async fn a_bare_pod_is_refused_unless_it_is_forced(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let app = cluster.app("bare").await?;
    app.add_pod("alone", "").await?;
    ends(app.drain(drainer, "")?, 1, &["bare/alone on bare-old", "--force", "nothing was changed"])
        .await?;
    assert!(!app.is_cordoned("old").await?);
    ends(app.drain(drainer, "--force")?, 0, &["it is gone for good"]).await?;
    app.comes_safely_to(0, 1).await
}

async fn what_is_missing_is_named_before_anything_changes(
    cluster: &WorkloadCluster,
    drainer: &Path,
) -> Result<()> {
    let (client, unprivileged) = (&cluster.base.client, cluster.base.plane.kubeconfig(CONTROLLER)?);
    client.add_node("there").await?;
    for (kubeconfig, args, code, words) in [
        (drainer, "drain node/there nowhere", 1, &["there is no node \"nowhere\""][..]),
        (drainer, "drain -l pool=none", 1, &["no node matches the selector"]),
        (drainer, "drain", 2, &["NODE"]),
        (drainer, "drain there --replace-timeout=never", 2, &["--replace-timeout"]),
        (drainer, "drain there --policy=absent.yaml", 1, &["absent.yaml"]),
        (
            &unprivileged,
            "drain there",
            1,
            &["patch nodes, get deployments", "list services", "list volumeattachments"],
        ),
    ] {
        ends(cluster.launch(kubeconfig, args)?, code, words).await?;
    }
    assert!(client.get(&node_path("there")).await?["spec"]["unschedulable"].is_null());
    Ok(())
}
