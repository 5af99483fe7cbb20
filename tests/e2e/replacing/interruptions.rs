//! Missing rights, the admission policy, and a controller that stops or changes in the middle.

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    controller::Controller,
    objects::yaml,
    wait_until,
};

use super::{App, MARKER, POLICY, RULES, WorkloadCluster};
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
    the_admission_policy_confines_the_account(cluster).await?;
    a_comparison_writes_nothing(cluster).await?;
    for signal in [Signal::KILL, Signal::TERM] {
        the_standby_goes_on_at_each_step(cluster, signal).await?;
    }
    the_rule_is_removed(cluster).await?;
    the_command_puts_every_pod_back(cluster).await
}

async fn without_the_rights_pods_take_the_ordinary_path(cluster: &WorkloadCluster) -> Result<()> {
    let (app, controller) = (cluster.app("no-rights").await?, cluster.start(&[POLICY]).await?);
    assert_eq!(controller.logged("a right is missing").await?["right"], "patch pods");
    controller.wait_for_metric("taint_evictor_policy_missing_right", 1).await?;
    app.taint("old", &[PLANNED]).await?;
    app.tells("TaintReplacementSkipped", "cannot get replicasets: RBAC does not allow it").await?;
    app.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    app.taint("old", &[]).await.map(drop)
}

async fn the_admission_policy_confines_the_account(cluster: &WorkloadCluster) -> Result<()> {
    let (app, plane) = (cluster.app("confined").await?, &cluster.base.plane);
    let account =
        Client::from_kubeconfig(&plane.service_account_kubeconfig(&plane.cluster()).await?).await?;
    let path = format!("{}?dryRun=All", app.pod_path());
    let is_denied = async |patch: &Value| {
        Ok(account
            .patch(&path, patch)
            .await
            .is_err_and(|it| it.to_string().contains("denied request: taint-evictor may")))
    };
    let image = json!({"spec": {"containers": [{"name": "main", "image": "other"}]}});
    wait_until("the policy to take effect", async || is_denied(&image).await).await?;
    let mut owner = app.pod["metadata"]["ownerReferences"][0].clone();
    owner["controller"] = false.into();
    for metadata in [
        json!({"labels": {"app": "other"}}),
        json!({"labels": {"app": null}}),
        json!({"labels": {"new": "label"}}),
        json!({"labels": {"pod-template-hash": "other"}}),
        json!({"labels": {"pod-template-hash": null}}),
        json!({"labels": {"pod-template-hash": MARKER}, "annotations": {"taint-evictor/pod-template-hash": "other"}}),
        json!({"annotations": {"other": "note"}}),
        json!({"finalizers": ["example.com/keep"]}),
        json!({"ownerReferences": []}),
        json!({"ownerReferences": [owner]}),
    ] {
        assert!(is_denied(&json!({"metadata": metadata})).await?, "{metadata}");
    }
    Ok(())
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
    undo_by_hand(&by_hand)?;
    by_hand.comes_to(1, 0).await?;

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
    app.comes_safely_to(1, 0).await?;
    assert_eq!(cluster.run("reattach")?.out, "No pod is detached.\n");
    Ok(())
}

/// With the manual's own line.
fn undo_by_hand(app: &App<'_>) -> Result<()> {
    let page = include_str!("../../../docs/replace-first.md");
    let line =
        page.lines().find_map(|it| it.strip_prefix("kubectl patch pod POD ")).expect("the line");
    let metadata = &app.pod["metadata"];
    let [name, hash] = [&metadata["name"], &metadata["labels"]["pod-template-hash"]]
        .map(|it| it.as_str().unwrap());
    let patch = line.trim_start_matches("-p ").trim_matches('\'').replace("HASH", hash);
    app.cluster.base.plane.kubectl(&["patch", "pod", name, "-n", app.name, "-p", &patch]).map(drop)
}
