//! Missing rights, the admission policy, and a controller that stops or changes in the middle.

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::json;
use testbed::{client::path_of, controller::Controller, objects::yaml, wait_until};

use super::{App, POLICY, RULES, WorkloadCluster, confinement};
use crate::test_cluster::PLANNED;

const ELECTED: [&str; 5] = [
    POLICY,
    "--leader-elect=true",
    "--leader-elect-lease-duration=7s",
    "--leader-elect-renew-deadline=6s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
async fn replacing_first_needs_its_rights_and_outlasts_its_controller() -> Result<()> {
    let cluster = &WorkloadCluster::open(&[]).await?;
    without_the_rights_pods_take_the_ordinary_path(cluster).await?;
    cluster.base.plane.apply_manifests(&["replace-first"])?;
    confinement::the_admission_policy_confines_the_account(cluster).await?;
    a_comparison_writes_nothing(cluster).await?;
    for signal in [Signal::KILL, Signal::TERM] {
        the_standby_goes_on_at_each_step(cluster, signal).await?;
    }
    the_rule_is_removed(cluster).await?;
    the_command_puts_every_pod_back(cluster).await?;
    confinement::the_first_admission_policy_still_allows_replacing_first(cluster).await
}

async fn without_the_rights_pods_take_the_ordinary_path(cluster: &WorkloadCluster) -> Result<()> {
    let (app, controller) = (cluster.app("no-rights").await?, cluster.start(&[POLICY]).await?);
    assert_eq!(controller.logged("an RBAC permission is missing").await?["right"], "patch pods");
    controller.wait_for_metric("taint_evictor_policy_missing_right", 1).await?;
    app.taint("old", &[PLANNED]).await?;
    app.tells("TaintReplacementSkipped", "cannot get replicasets: RBAC does not allow it").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.taint("old", &[]).await.map(drop)
}

async fn a_comparison_writes_nothing(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("shadow").await?;
    let may_write = cluster.base.plane.kubeconfig("admin")?;
    let shadow =
        cluster.base.launch_with(&may_write, &[POLICY, "--mode=shadow"]).await?.ready().await?;
    app.taint("old", &[PLANNED]).await?;
    shadow.wait_for_metric(r#"taint_evictor_pods{state="replacing"}"#, 1).await?;
    let metrics = shadow.metrics().await?;
    assert!(
        !metrics.contains(r#"verb="patch""#) && !metrics.contains(r#"verb="create""#),
        "{metrics}"
    );
    assert_eq!(cluster.run(&format!("compare --duration=1s {POLICY}"))?.code, 0);
    assert_eq!(app.pods().await?, std::slice::from_ref(&app.pod));
    app.taint("old", &[]).await.map(drop)
}

/// When the leader ends, one pod is about to be detached, one waits, one is replaced, and one has lost its taint.
async fn the_standby_goes_on_at_each_step(cluster: &WorkloadCluster, signal: Signal) -> Result<()> {
    let names =
        ["due", "waiting", "replaced", "untainted"].map(|it| format!("{it}-{}", signal.as_raw()));
    let apps = futures::future::try_join_all(names.iter().map(|it| cluster.app(it))).await?;
    let [due, waiting, replaced, untainted] = &apps[..] else { unreachable!() };
    let leader = lead(cluster).await?;
    tokio::try_join!(waiting.detach(), replaced.detach(), untainted.detach())?;
    leader.process.signal(Signal::STOP)?;
    replaced.release();
    tokio::try_join!(due.taint("old", &[PLANNED]), untainted.taint("old", &[]))?;
    let service = format!("{}/web", replaced.name);
    wait_until("the replacement", async || Ok(cluster.runners.endpoints.of(&service).ready == 2))
        .await?;
    // It starts after all that, so its watch shows none of it.
    let mut standby = cluster.start(&ELECTED).await?;
    leader.process.signal(signal)?;
    leader.process.signal(Signal::CONT)?;
    tokio::try_join!(
        due.comes_safely_to(0, 1),
        replaced.comes_safely_to(0, 1),
        untainted.comes_safely_to(1, 0)
    )?;
    waiting.wait_for_detached(1).await?;
    assert_eq!(waiting.pods().await?.len(), 2);
    waiting.release();
    waiting.comes_safely_to(0, 1).await?;
    standby.stop().await.map(drop)
}

async fn lead(cluster: &WorkloadCluster) -> Result<Controller> {
    let controller = cluster.start(&ELECTED).await?;
    controller.wait_for_metric("taint_evictor_leader", 1).await?;
    Ok(controller)
}

/// By a reload, and by a restart with no policy at all.
async fn the_rule_is_removed(cluster: &WorkloadCluster) -> Result<()> {
    let (app, controller) = (cluster.app("no-rule").await?, cluster.start(&[POLICY]).await?);
    app.detach().await?;
    cluster.set_rules("[]")?;
    app.tells("TaintReplacementCancelled", "no rule has it replaced first").await?;
    app.comes_safely_to(1, 0).await?;
    cluster.set_rules(RULES)?;
    app.wait_for_detached(1).await?;
    drop(controller);
    app.taint("old", &[]).await?;
    let _plain = cluster.start(&[]).await?;
    app.comes_safely_to(1, 0).await
}

async fn the_command_puts_every_pod_back(cluster: &WorkloadCluster) -> Result<()> {
    let (app, by_hand) = tokio::try_join!(cluster.app("uninstall"), cluster.app("by-hand"))?;
    let mut controller = cluster.start(&[POLICY]).await?;
    tokio::try_join!(app.detach(), by_hand.detach())?;
    controller.stop().await?;
    tokio::try_join!(app.taint("old", &[]), by_hand.taint("old", &[]))?;
    a_controller_that_cannot_put_them_back_counts_them(cluster, 2).await?;
    undo_by_hand(&by_hand).await?;
    by_hand.is_as_it_was().await?;

    let wrong = json!({"metadata": {"annotations": {"taint-evictor/pod-template-hash": "wrong"}}});
    app.client.patch(&app.pod_path(), &wrong).await?;
    let mut stored = yaml(include_str!("../../cases/detached-pod.yaml"));
    // Its ReplicaSet does not exist, so the garbage collector would take it.
    stored["metadata"]["ownerReferences"].take();
    app.client.create(&stored).await?;
    assert!(
        cluster
            .run("reattach --dry-run")?
            .out
            .starts_with("default/stored would be reattached\nuninstall/web-")
    );
    let done = cluster.run("reattach")?;
    assert_eq!((done.code, done.out.matches(" reattached\n").count()), (0, 2), "{}", done.err);
    assert_eq!(
        app.client.get(&path_of(&stored)?).await?["metadata"]["labels"]["pod-template-hash"],
        "5d4f8b7c9"
    );
    app.is_as_it_was().await?;
    assert_eq!(cluster.run("reattach")?.out, "No pod is detached.\n");
    Ok(())
}

/// As after a rollback to shadow mode, or to a release with no right to patch. The alert reads the age.
async fn a_controller_that_cannot_put_them_back_counts_them(
    cluster: &WorkloadCluster,
    pods: u32,
) -> Result<()> {
    // Shadow mode reads the budgets too.
    for command in [
        "create clusterrole budgets --verb=list,watch --resource=poddisruptionbudgets",
        "create clusterrolebinding budgets --clusterrole=budgets --user=controller",
    ] {
        cluster.base.plane.kubectl(&command.split(' ').collect::<Vec<_>>())?;
    }
    for mode in ["--mode=shadow", "--mode=evict"] {
        let controller = cluster.base.start_direct(&[mode]).await?;
        controller.wait_for_metric("taint_evictor_detached_pods", pods).await.context(mode)?;
        wait_until(&format!("the oldest one's age under {mode}"), async || {
            Ok(controller.metric("taint_evictor_oldest_detached_seconds").await? > Some(0.0))
        })
        .await?;
    }
    Ok(())
}

/// With the manual's own line.
async fn undo_by_hand(app: &App<'_>) -> Result<()> {
    let page = include_str!("../../../docs/reference/formats.md");
    let line = page.lines().find_map(|it| it.strip_prefix("kubectl patch pod POD -p "));
    let mut patch = line.context("the manual has no such line")?.trim_matches('\'').to_owned();
    let (metadata, deployment) = (&app.pod["metadata"], app.client.get(&app.deployment).await?);
    for (placeholder, value) in [
        ("HASH", &metadata["labels"]["pod-template-hash"]),
        ("REPLICASET_UID", &metadata["ownerReferences"][0]["uid"]),
        ("DEPLOYMENT_UID", &deployment["metadata"]["uid"]),
    ] {
        patch = patch.replace(placeholder, value.as_str().context(placeholder)?);
    }
    let command = ["patch", "pod", app.pod_name(), "-n", app.name, "-p", &patch];
    app.cluster.base.plane.kubectl(&command).map(drop)
}
