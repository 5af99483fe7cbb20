//! The policy file, on the real binary: each matcher and setting, reloads, and rights.

use std::{fs, os::unix::fs::symlink, time::Instant};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    control_plane::{CONTROLLER, UNLIMITED},
    controller::Controller,
    objects::{node_path, pod, pod_path, tolerating, yaml},
    proxy::Fault,
    secs,
    snapshots::{printed, with},
    wait_for, wait_until,
};

use crate::stage::{
    COUNTING, DELETED, EVICTED, HELD, NODE, OFF, PLANNED, Stage, UNREACHABLE, assert_not_before,
};

/// The controller runs in the control plane's directory.
pub const POLICY: &str = "--policy=policy.yaml";

const VALID: &str = "taint_evictor_policy_valid";
const RULES: &str = "taint_evictor_policy_rules";
const MISSING_RIGHT: &str = "taint_evictor_policy_missing_right";

/// Writes the file as a kubelet does a `ConfigMap`'s: in a new directory, to which a link is swapped.
fn mount(stage: &Stage, text: &str) -> Result<()> {
    let dir = stage.plane.dir();
    let version = tempfile::tempdir_in(dir)?.keep();
    fs::write(version.join("policy.yaml"), text)?;
    symlink(version, dir.join("..new"))?;
    fs::rename(dir.join("..new"), dir.join("..data"))?;
    if !dir.join("policy.yaml").exists() {
        symlink("..data/policy.yaml", dir.join("policy.yaml"))?;
    }
    Ok(())
}

pub fn set_rules(stage: &Stage, rules: &str) -> Result<()> {
    mount(stage, &format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rules}]}}"))
}

pub async fn let_watch_namespaces(stage: &Stage) -> Result<()> {
    stage.set_right(("namespaces", "list"), true).await?;
    stage.set_right(("namespaces", "watch"), true).await
}

async fn add(stage: &Stage, name: &str, changes: &str) -> Result<Value> {
    stage.client.run_pod(&with(pod(name, NODE, &json!([])), changes)).await
}

async fn label(stage: &Stage, path: &str, value: Option<&str>) -> Result<Value> {
    stage.client.patch(path, &json!({"metadata": {"labels": {"keep": value}}})).await
}

/// The rule that the pod's log line with this message names.
async fn logged_rule(controller: &Controller, pod: &str, message: &str) -> Result<Value> {
    let is_it = |line: &Value| {
        line["message"] == message
            && line["pod"].as_str().is_some_and(|it| it.ends_with(&format!("/{pod}")))
    };
    wait_for(&format!("{message}: {pod}"), async || {
        Ok(controller.log().into_iter().find(is_it).map(|it| it["rule"].clone()))
    })
    .await
}

#[tokio::test]
async fn each_matcher_picks_its_pods_and_follows_a_change_of_labels() -> Result<()> {
    let stage = Stage::new().await?;
    let_watch_namespaces(&stage).await?;
    let keep = "{matchLabels: {keep: 'yes'}}";
    let matchers = [
        ("taints", "[spot-*]"),
        ("namespaces", "[name*]"),
        ("namespaceSelector", keep),
        ("nodeSelector", keep),
        ("podSelector", keep),
        ("volumeClaims", "true"),
    ];
    let rules = matchers.map(|(field, value)| {
        format!("{{name: {field}, match: {{{field}: {value}}}, ignore: true}}")
    });
    set_rules(&stage, &rules.join(","))?;
    let mut labelled = Vec::new();
    for name in ["spot", "named", "team", "pool"] {
        labelled.push(stage.pod_apart(name).await?);
    }
    let labelled = [&labelled[2], &labelled[3], &stage.pod("own", 0).await?].map(Value::clone);
    let paths = ["/api/v1/namespaces/team".into(), node_path("pool"), pod_path("own")];
    for path in &paths {
        label(&stage, path, Some("yes")).await?;
    }
    add(&stage, "claim", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}")
        .await?;
    let template = "{spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    add(
        &stage,
        "ephemeral",
        &format!(
            "spec: {{volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {template}}}}}]}}"
        ),
    )
    .await?;
    let plain = add(&stage, "plain", "spec: {volumes: [{name: v, emptyDir: {}}]}").await?;
    let controller = stage.start(&[POLICY]).await?;

    stage.client.set_taints("spot", &["spot-a:NoExecute"]).await?;
    for node in ["named", "team", "pool", NODE] {
        stage.client.set_taints(node, &[PLANNED]).await?;
    }
    stage.leaves(&plain, EVICTED).await?;
    for (name, (rule, _)) in
        ["spot", "named", "team", "pool", "own", "claim"].into_iter().zip(matchers)
    {
        assert_eq!(logged_rule(&controller, name, "taint ignored").await?, rule);
    }
    assert!(
        stage
            .event("ephemeral", "TaintEvictionIgnored")
            .await?
            .ends_with("(policy rule volumeClaims)")
    );
    for (done, (pod, path)) in labelled.iter().zip(&paths).enumerate() {
        assert_eq!(stage.proxy.calls("/eviction").len(), 1 + done, "{}", path_of(pod)?);
        label(&stage, path, None).await?;
        stage.leaves(pod, EVICTED).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_setting_has_its_effect_and_its_rule_is_named() -> Result<()> {
    let stage = Stage::new().await?;
    let settings = [
        ("slow", "settle: 4s"),
        ("db", "pdbTimeout: 2s, deleteSpacing: 3s"),
        ("spot", "pdbTimeout: never, deadline: 45s"),
        ("job", "honorOptOuts: true, pdbTimeout: 4s"),
        ("fast", "defaultToleration: 3s"),
    ];
    let rules = settings.map(|(app, set)| {
        format!("{{name: {app}, match: {{podSelector: {{matchLabels: {{app: {app}}}}}}}, {set}}}")
    });
    set_rules(&stage, &rules.join(","))?;
    for app in ["db", "spot"] {
        stage.client.add_budget(app, app).await?;
    }
    let annotated = |annotation| format!("metadata: {{annotations: {{{annotation}}}}}");
    let fates = [
        (stage.pod("slow", 0).await?, EVICTED, 4.0),
        (stage.pod("db-1", 0).await?, DELETED, 2.0),
        (stage.pod("db-2", 0).await?, DELETED, 2.0),
        (add(&stage, "spot", "spec: {terminationGracePeriodSeconds: 40}").await?, DELETED, 5.0),
        (
            add(&stage, "job-1", &annotated("karpenter.sh/do-not-disrupt: 'true'")).await?,
            EVICTED,
            4.0,
        ),
        (
            add(
                &stage,
                "job-2",
                &annotated("cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'"),
            )
            .await?,
            EVICTED,
            4.0,
        ),
        (stage.client.add_pod("fast", "dead", &json!([])).await?, EVICTED, 3.0),
    ];
    let willing = add(&stage, "job-3", &annotated("karpenter.sh/do-not-disrupt: 'false'")).await?;
    stage.client.add_node("dead").await?;
    let controller = stage.start(&[POLICY]).await?;
    let tainted = stage.taint(PLANNED).await?;
    stage.client.set_taints("dead", &[UNREACHABLE]).await?;

    let mut left = Vec::new();
    for (pod, reason, earliest) in &fates {
        left.push(stage.leaves(pod, reason).await?.at);
        assert_not_before(left[left.len() - 1], tainted, secs(*earliest));
        let [name, app] = [&pod["metadata"]["name"], &pod["metadata"]["labels"]["app"]]
            .map(|it| it.as_str().unwrap());
        let message = stage.event(name, "TaintManagerEviction").await?;
        assert!(message.ends_with(&format!("(policy rule {app})")), "{message}");
        let line = if *reason == EVICTED { "pod evicted" } else { "pod deleted" };
        assert_eq!(logged_rule(&controller, name, line).await?, app);
    }
    assert_not_before(left[1].max(left[2]), tainted, secs(5.0));
    // With the default grace period instead of its own, it would go at 15 s.
    assert!(left[3] < tainted + secs(15.0));
    assert!(
        stage
            .event("job-1", "TaintEvictionHeld")
            .await?
            .contains("annotation karpenter.sh/do-not-disrupt")
    );
    assert!(stage.leaves(&willing, EVICTED).await?.at < left[4]);
    assert_eq!(logged_rule(&controller, "job-3", "pod evicted").await?, Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_reload_keeps_the_countdown_and_a_bad_one_keeps_the_last_good_policy() -> Result<()> {
    let stage = Stage::new().await?;
    set_rules(&stage, "")?;
    stage.client.add_budget("web", "web").await?;
    stage.client.add_node("pool").await?;
    label(&stage, &node_path("pool"), Some("yes")).await?;
    stage.client.add_pod("pooled", "pool", &tolerating("", Some(600))).await?;
    stage.pod("own", 600).await?;
    label(&stage, &pod_path("own"), Some("yes")).await?;
    let (held, _) = (stage.pod("web", 0).await?, stage.pod("timed", 600).await?);
    let controller = stage.start(&[POLICY]).await?;
    stage.taint(PLANNED).await?;
    stage.client.set_taints("pool", &[PLANNED]).await?;
    controller.wait_for_metric(HELD, 1).await?;
    controller.wait_for_metric(COUNTING, 3).await?;
    assert!(stage.proxy.calls("/namespaces?").is_empty());

    // Both of these labels were there all along, and had not been kept.
    let ignoring = |it| {
        format!(
            "{{name: {it}, match: {{{it}Selector: {{matchLabels: {{keep: 'yes'}}}}}}, ignore: true}}"
        )
    };
    set_rules(
        &stage,
        &format!("{}, {}, {{name: short, pdbTimeout: 1s}}", ignoring("pod"), ignoring("node")),
    )?;
    stage.leaves(&held, DELETED).await?;
    assert_eq!(logged_rule(&controller, "own", "taint ignored").await?, "pod");
    assert_eq!(logged_rule(&controller, "pooled", "taint ignored").await?, "node");

    mount(&stage, "")?;
    controller.wait_for_metric(VALID, 0).await?;
    assert!(
        controller.logged("keeping the last good policy").await?["cause"]
            .to_string()
            .contains("it is empty")
    );
    stage.leaves(&stage.pod("web-2", 0).await?, DELETED).await?;
    assert_eq!(
        (controller.metric(RULES).await?, controller.metric(COUNTING).await?),
        (Some(3.0), Some(1.0))
    );

    set_rules(&stage, "")?;
    controller.wait_for_metric(VALID, 1).await?;
    controller.wait_for_metric(COUNTING, 3).await?;
    let deadlines = |pod: &str| -> Vec<Value> {
        let lines = controller.log().into_iter();
        lines
            .filter(|it| it["message"] == "eviction scheduled" && it["pod"] == pod)
            .map(|it| it["deadline"].clone())
            .collect()
    };
    wait_until("the countdown to be told again", async || Ok(deadlines("default/own").len() == 2))
        .await?;
    assert_eq!(deadlines("default/own")[0], deadlines("default/own")[1]);
    assert_eq!(deadlines("default/timed").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_rule_that_lacks_its_right_stops_a_start_and_is_not_put_in_force_until_it_has_it()
-> Result<()> {
    let stage = Stage::new().await?;
    let rule =
        "{name: pilot, match: {namespaceSelector: {matchLabels: {keep: 'yes'}}}, ignore: true}";
    set_rules(&stage, rule)?;
    let mut command = stage.command();
    command
        .args([POLICY, "--listen=127.0.0.1:0", "--kubeconfig"])
        .arg(stage.plane.kubeconfig(CONTROLLER)?);
    let refused = printed(&mut command);
    assert!(
        refused.code == 1 && refused.err.contains("needs the right to list namespaces"),
        "{}",
        refused.err
    );

    set_rules(&stage, "")?;
    let controller = stage.start(&[POLICY]).await?;
    stage.set_right(("namespaces", "list"), true).await?;
    set_rules(&stage, rule)?;
    controller.wait_for_metric(MISSING_RIGHT, 1).await?;
    controller.logged("needs the right to watch namespaces").await?;
    assert_eq!(
        (controller.metric(VALID).await?, controller.metric(RULES).await?),
        (Some(0.0), Some(0.0))
    );

    let away = || Fault::Reply(503, None, "away".into());
    stage.proxy.inject("/namespaces?", usize::MAX, away());
    controller.logged("cannot check the policy's rights").await?;
    assert_eq!(controller.metric(RULES).await?, Some(0.0));

    // With the right, but with no list to be had, only a failover goes ahead.
    stage.proxy.heal();
    stage.proxy.inject("/namespaces?&limit", usize::MAX, away());
    stage.set_right(("namespaces", "watch"), true).await?;
    controller.wait_for_metric(RULES, 1).await?;
    let (planned, stranded) = (stage.pod("p", 0).await?, stage.pod_apart("dead").await?);
    stage.taint(PLANNED).await?;
    let died = Instant::now();
    stage.client.set_taints("dead", &[OFF]).await?;
    assert_not_before(stage.leaves(&stranded, EVICTED).await?.at, died, secs(10.0));
    controller.wait_for_metric(r#"taint_evictor_pods{state="awaiting_labels"}"#, 1).await?;
    stage.proxy.heal();
    stage.leaves(&planned, EVICTED).await?;
    controller.wait_for_metric(VALID, 1).await
}

#[tokio::test]
async fn the_example_runs_from_the_manifests_config_map_with_the_components_right() -> Result<()> {
    let stage = Stage::new().await?;
    stage.plane.apply_manifests(&["namespace-labels"])?;
    let deployment = stage
        .client
        .get("/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor")
        .await?;
    let spec = &deployment["spec"]["template"]["spec"];
    let (name, container) =
        (spec["volumes"][0]["configMap"]["name"].as_str().unwrap(), &spec["containers"][0]);
    let map =
        stage.client.get(&format!("/api/v1/namespaces/taint-evictor/configmaps/{name}")).await?;
    let flag = format!(
        "--policy={}/policy.yaml",
        container["volumeMounts"][0]["mountPath"].as_str().unwrap()
    );
    assert!(container["args"].as_array().unwrap().contains(&flag.into()));
    mount(&stage, map["data"]["policy.yaml"].as_str().unwrap())?;
    let kubeconfig = stage.plane.service_account_kubeconfig(&stage.plane.cluster()).await?;
    let controller = stage.launch_with(&kubeconfig, &[POLICY]).await?.ready().await?;

    mount(&stage, include_str!("../../manifests/policy/example.yaml"))?;
    controller.wait_for_metric(RULES, 6).await?;
    stage.pod_apart("kept").await?;
    stage
        .client
        .patch(
            "/api/v1/namespaces/kept",
            &yaml("{metadata: {labels: {taint-evictor/built-in: keep}}}"),
        )
        .await?;
    stage.pod("p", 0).await?;
    for node in ["kept", NODE] {
        stage.client.set_taints(node, &["node.cilium.io/agent-not-ready:NoExecute"]).await?;
    }
    assert_eq!(logged_rule(&controller, "kept", "taint ignored").await?, "kept-by-built-in");
    assert!(stage.event("p", "TaintEvictionDelayed").await?.ends_with("(policy rule start-up)"));
    Ok(())
}

#[tokio::test]
async fn a_deployment_that_keeps_landing_on_the_tainted_node_loses_few_pods() -> Result<()> {
    let stage = Stage::new().await?;
    let _manager =
        stage.plane.start_controllers("deployment-controller,replicaset-controller", &UNLIMITED)?;
    let controller = stage.start_direct(&[]).await?;
    let template = format!(
        "{{metadata: {{labels: {{app: web}}}}, spec: {{nodeName: {NODE}, containers: [{{name: c, image: none}}]}}}}"
    );
    let spec =
        format!("{{replicas: 10, selector: {{matchLabels: {{app: web}}}}, template: {template}}}");
    stage.client.create(&yaml(&format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{namespace: default, name: web}}, spec: {spec}}}"))).await?;
    let pods = async || stage.client.list("/api/v1/namespaces/default/pods").await;
    wait_until("ten pods", async || Ok(pods().await?.len() == 10)).await?;
    let tainted = stage.taint(PLANNED).await?;
    controller.wait_for_metric(r#"taint_evictor_pods{state="backing_off"}"#, 10).await?;
    tokio::time::sleep_until((tainted + secs(15.0)).into()).await;
    let lost =
        pods().await?.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_string()).count();
    println!("{lost} pods were lost");
    assert!((30..=60).contains(&lost), "{lost}");

    assert_eq!(controller.logged("pod evicted").await?["workload"], "Deployment/web");
    let events = stage
        .client
        .list("/api/v1/namespaces/default/events?fieldSelector=reason=TaintEvictionLoop")
        .await?;
    let message = events[0]["message"].to_string();
    assert!(
        events[0]["type"] == "Warning"
            && message.contains("Deployment/web")
            && message.contains("NoSchedule"),
        "{message}"
    );
    Ok(())
}
