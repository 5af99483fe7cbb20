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

use super::{MARKER, POLICY, RULES, Scene, Theatre};
use crate::stage::PLANNED;

const ELECTED: [&str; 5] = [
    POLICY,
    "--leader-elect=true",
    "--leader-elect-lease-duration=7s",
    "--leader-elect-renew-deadline=6s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
async fn replacing_first_needs_its_rights_and_outlasts_its_controller() -> Result<()> {
    let theatre = &Theatre::open(&[]).await?;
    without_the_rights_pods_take_the_ordinary_path(theatre).await?;
    theatre.stage.plane.apply_manifests(&["replace-first"])?;
    the_admission_policy_confines_the_account(theatre).await?;
    a_comparison_writes_nothing(theatre).await?;
    for signal in [Signal::KILL, Signal::TERM] {
        the_standby_goes_on_at_each_step(theatre, signal).await?;
    }
    the_rule_is_removed(theatre).await?;
    the_command_puts_every_pod_back(theatre).await
}

async fn without_the_rights_pods_take_the_ordinary_path(theatre: &Theatre) -> Result<()> {
    let (scene, controller) = (theatre.scene("no-rights").await?, theatre.start(&[POLICY]).await?);
    assert_eq!(controller.logged("a right is missing").await?["right"], "patch pods");
    controller.wait_for_metric("taint_evictor_policy_missing_right", 1).await?;
    scene.taint("old", &[PLANNED]).await?;
    scene
        .tells("TaintReplacementSkipped", "cannot get replicasets: RBAC does not allow it")
        .await?;
    scene.tells("TaintEvictionHeld", "PodDisruptionBudget web").await?;
    scene.taint("old", &[]).await.map(drop)
}

async fn the_admission_policy_confines_the_account(theatre: &Theatre) -> Result<()> {
    let (scene, plane) = (theatre.scene("confined").await?, &theatre.stage.plane);
    let account =
        Client::from_kubeconfig(&plane.service_account_kubeconfig(&plane.cluster()).await?).await?;
    let path = format!("{}?dryRun=All", scene.pod_path());
    let is_denied = async |patch: &Value| {
        Ok(account
            .patch(&path, patch)
            .await
            .is_err_and(|it| it.to_string().contains("denied request: taint-evictor may")))
    };
    let image = json!({"spec": {"containers": [{"name": "main", "image": "other"}]}});
    wait_until("the policy to take effect", async || is_denied(&image).await).await?;
    let mut owner = scene.pod["metadata"]["ownerReferences"][0].clone();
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

async fn a_comparison_writes_nothing(theatre: &Theatre) -> Result<()> {
    let scene = theatre.scene("shadow").await?;
    let may_write = theatre.stage.plane.kubeconfig("admin")?;
    let shadow =
        theatre.stage.launch_with(&may_write, &[POLICY, "--mode=shadow"]).await?.ready().await?;
    scene.taint("old", &[PLANNED]).await?;
    shadow.wait_for_metric(r#"taint_evictor_pods{state="replacing"}"#, 1).await?;
    let metrics = shadow.metrics().await?;
    assert!(
        !metrics.contains(r#"verb="patch""#) && !metrics.contains(r#"verb="create""#),
        "{metrics}"
    );
    assert_eq!(theatre.run(&format!("compare --duration=1s {POLICY}"))?.code, 0);
    assert_eq!(scene.pods().await?, std::slice::from_ref(&scene.pod));
    scene.taint("old", &[]).await.map(drop)
}

/// When the leader ends, one pod is about to be detached, one waits, one is replaced, and one has lost its taint.
async fn the_standby_goes_on_at_each_step(theatre: &Theatre, signal: Signal) -> Result<()> {
    let names =
        ["due", "waiting", "replaced", "untainted"].map(|it| format!("{it}-{}", signal.as_raw()));
    let scenes = futures::future::try_join_all(names.iter().map(|it| theatre.scene(it))).await?;
    let [due, waiting, replaced, untainted] = &scenes[..] else { unreachable!() };
    let leader = lead(theatre).await?;
    tokio::try_join!(waiting.detach(), replaced.detach(), untainted.detach())?;
    leader.process.signal(Signal::STOP)?;
    replaced.release();
    tokio::try_join!(due.taint("old", &[PLANNED]), untainted.taint("old", &[]))?;
    let service = format!("{}/web", replaced.name);
    wait_until("the replacement", async || Ok(theatre.runners.endpoints.of(&service).ready == 2))
        .await?;
    // It starts after all that, so its watch shows none of it.
    let mut standby = theatre.start(&ELECTED).await?;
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

async fn lead(theatre: &Theatre) -> Result<Controller> {
    let controller = theatre.start(&ELECTED).await?;
    controller.wait_for_metric("taint_evictor_leader", 1).await?;
    Ok(controller)
}

/// By a reload, and by a restart with no policy at all.
async fn the_rule_is_removed(theatre: &Theatre) -> Result<()> {
    let (scene, controller) = (theatre.scene("no-rule").await?, theatre.start(&[POLICY]).await?);
    scene.detach().await?;
    theatre.set_rules("[]")?;
    scene.tells("TaintReplacementCancelled", "no rule has it replaced first").await?;
    scene.comes_safely_to(1, 0).await?;
    theatre.set_rules(RULES)?;
    scene.wait_for_detached(1).await?;
    drop(controller);
    scene.taint("old", &[]).await?;
    let _plain = theatre.start(&[]).await?;
    scene.comes_safely_to(1, 0).await
}

async fn the_command_puts_every_pod_back(theatre: &Theatre) -> Result<()> {
    let (scene, by_hand) = tokio::try_join!(theatre.scene("uninstall"), theatre.scene("by-hand"))?;
    let mut controller = theatre.start(&[POLICY]).await?;
    tokio::try_join!(scene.detach(), by_hand.detach())?;
    controller.stop().await?;
    undo_by_hand(&by_hand)?;
    by_hand.comes_to(1, 0).await?;

    let mut stored = yaml(include_str!("../../cases/detached-pod.yaml"));
    // Its ReplicaSet does not exist, so the garbage collector would take it.
    stored["metadata"]["ownerReferences"].take();
    scene.client.create(&stored).await?;
    assert!(
        theatre
            .run("reattach --dry-run")?
            .out
            .starts_with("default/stored would be reattached\nuninstall/web-")
    );
    let done = theatre.run("reattach")?;
    assert_eq!((done.code, done.out.matches(" reattached\n").count()), (0, 2), "{}", done.err);
    assert_eq!(
        scene.client.get(&path_of(&stored)?).await?["metadata"]["labels"]["pod-template-hash"],
        "5d4f8b7c9"
    );
    scene.comes_safely_to(1, 0).await?;
    assert_eq!(theatre.run("reattach")?.out, "No pod is detached.\n");
    Ok(())
}

/// With the manual's own line.
fn undo_by_hand(scene: &Scene<'_>) -> Result<()> {
    let page = include_str!("../../../docs/replace-first.md");
    let line =
        page.lines().find_map(|it| it.strip_prefix("kubectl patch pod POD ")).expect("the line");
    let metadata = &scene.pod["metadata"];
    let [name, hash] = [&metadata["name"], &metadata["labels"]["pod-template-hash"]]
        .map(|it| it.as_str().unwrap());
    let patch = line.trim_start_matches("-p ").trim_matches('\'').replace("HASH", hash);
    scene
        .theatre
        .stage
        .plane
        .kubectl(&["patch", "pod", name, "-n", scene.name, "-p", &patch])
        .map(drop)
}
