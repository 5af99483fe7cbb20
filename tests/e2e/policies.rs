//! The policy file, on the real binary: each matcher and setting, reloads, and rights.

use std::{fs, os::unix::fs::symlink, time::Instant};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    control_plane::{ADMIN, CONTROLLER, UNLIMITED},
    controller::Controller,
    objects::{node_path, pod, pod_path, tolerating, yaml},
    process::run,
    proxy::Fault,
    secs,
    snapshots::{printed, with},
    wait_for, wait_until,
};

use crate::test_cluster::{
    COUNTING, DELETED, EVICTED, HELD, NODE, OFF, PLANNED, TestCluster, UNREACHABLE,
    assert_not_before,
};

/// The controller runs in the control plane's directory.
pub const POLICY: &str = "--policy=policy.yaml";

const VALID: &str = "taint_evictor_policy_valid";
const RULES: &str = "taint_evictor_policy_rules";
const MISSING_RIGHT: &str = "taint_evictor_policy_missing_right";

/// Writes the file as a kubelet does a `ConfigMap`'s: in a new directory, to which a link is swapped.
fn mount(cluster: &TestCluster, text: &str) -> Result<()> {
    let dir = cluster.plane.dir();
    let version = tempfile::tempdir_in(dir)?.keep();
    fs::write(version.join("policy.yaml"), text)?;
    symlink(version, dir.join("..new"))?;
    fs::rename(dir.join("..new"), dir.join("..data"))?;
    if !dir.join("policy.yaml").exists() {
        symlink("..data/policy.yaml", dir.join("policy.yaml"))?;
    }
    Ok(())
}

pub fn set_rules(cluster: &TestCluster, rules: &str) -> Result<()> {
    mount(cluster, &format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rules}]}}"))
}

pub async fn let_watch_namespaces(cluster: &TestCluster) -> Result<()> {
    cluster.set_right(("namespaces", "list"), true).await?;
    cluster.set_right(("namespaces", "watch"), true).await
}

async fn add(cluster: &TestCluster, name: &str, changes: &str) -> Result<Value> {
    cluster.client.run_pod(&with(pod(name, NODE, &json!([])), changes)).await
}

async fn label(cluster: &TestCluster, path: &str, value: Option<&str>) -> Result<Value> {
    cluster.client.patch(path, &json!({"metadata": {"labels": {"keep": value}}})).await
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

/// The rule that `policy explain` gives for `ignore`, under the taint that the pod's node has.
async fn explained_rule(
    cluster: &TestCluster,
    controller: &Controller,
    name: &str,
) -> Result<Value> {
    let pods =
        cluster.client.list(&format!("/api/v1/pods?fieldSelector=metadata.name={name}")).await?;
    let namespace = pods[0]["metadata"]["namespace"].as_str().unwrap();
    let taint = if name == "spot" { "spot-a:NoExecute" } else { PLANNED };
    let args = format!(
        "policy explain {name} -n {namespace} --taint={taint} -o=json --like-controller --endpoint=http://{}",
        controller.address
    );
    let explained: Value = serde_json::from_slice(&run(&mut cluster.command_as(ADMIN, &args)?)?)?;
    Ok(explained["settings"][0]["rule"].clone())
}

#[tokio::test]
async fn each_matcher_picks_its_pods_and_follows_a_change_of_labels() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let_watch_namespaces(&cluster).await?;
    let keep = "{matchLabels: {keep: 'yes'}}";
    let matchers = [
        ("taints", "[spot-*]"),
        ("namespaces", "[name*]"),
        ("namespaceSelector", keep),
        ("nodeSelector", keep),
        ("podSelector", keep),
        ("volumeClaims", "true"),
        ("ownerKinds", "[DaemonSet]"),
    ];
    let rules = matchers.map(|(field, value)| {
        format!("{{name: {field}, match: {{{field}: {value}}}, ignore: true}}")
    });
    set_rules(&cluster, &rules.join(","))?;
    let mut labelled = Vec::new();
    for name in ["spot", "named", "team", "pool"] {
        labelled.push(cluster.pod_apart(name).await?);
    }
    let labelled = [&labelled[2], &labelled[3], &cluster.pod("own", 0).await?].map(Value::clone);
    let paths = ["/api/v1/namespaces/team".into(), node_path("pool"), pod_path("own")];
    for path in &paths {
        label(&cluster, path, Some("yes")).await?;
    }
    add(&cluster, "claim", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}")
        .await?;
    let template = "{spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    add(
        &cluster,
        "ephemeral",
        &format!(
            "spec: {{volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {template}}}}}]}}"
        ),
    )
    .await?;
    let owner = "{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: any, controller: true}";
    add(&cluster, "agent", &format!("metadata: {{ownerReferences: [{owner}]}}")).await?;
    let plain = add(&cluster, "plain", "spec: {volumes: [{name: v, emptyDir: {}}]}").await?;
    let controller = cluster.start(&[POLICY]).await?;

    cluster.client.set_taints("spot", &["spot-a:NoExecute"]).await?;
    for node in ["named", "team", "pool", NODE] {
        cluster.client.set_taints(node, &[PLANNED]).await?;
    }
    cluster.leaves(&plain, EVICTED).await?;
    for (name, (rule, _)) in
        ["spot", "named", "team", "pool", "own", "claim", "agent"].into_iter().zip(matchers)
    {
        assert_eq!(logged_rule(&controller, name, "taint ignored").await?, rule);
        assert_eq!(explained_rule(&cluster, &controller, name).await?, rule);
    }
    assert_eq!(explained_rule(&cluster, &controller, "plain").await?, Value::Null);
    let told = cluster.event("agent", "TaintEvictionIgnored").await?;
    assert!(told.contains("so the DaemonSet controller deletes it"), "{told}");
    assert!(
        cluster
            .event("ephemeral", "TaintEvictionIgnored")
            .await?
            .ends_with("(policy rule volumeClaims)")
    );
    for (done, (pod, path)) in labelled.iter().zip(&paths).enumerate() {
        assert_eq!(cluster.proxy.calls("/eviction").len(), 1 + done, "{}", path_of(pod)?);
        label(&cluster, path, None).await?;
        cluster.leaves(pod, EVICTED).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_setting_has_its_effect_and_its_rule_is_named() -> Result<()> {
    let cluster = TestCluster::new().await?;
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
    set_rules(&cluster, &rules.join(","))?;
    for app in ["db", "spot"] {
        cluster.client.add_budget(app, app).await?;
    }
    let annotated = |annotation| format!("metadata: {{annotations: {{{annotation}}}}}");
    let fates = [
        (cluster.pod("slow", 0).await?, EVICTED, 4.0),
        (cluster.pod("db-1", 0).await?, DELETED, 2.0),
        (cluster.pod("db-2", 0).await?, DELETED, 2.0),
        (add(&cluster, "spot", "spec: {terminationGracePeriodSeconds: 40}").await?, DELETED, 5.0),
        (
            add(&cluster, "job-1", &annotated("karpenter.sh/do-not-disrupt: 'true'")).await?,
            EVICTED,
            4.0,
        ),
        (
            add(
                &cluster,
                "job-2",
                &annotated("cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'"),
            )
            .await?,
            EVICTED,
            4.0,
        ),
        (cluster.client.add_pod("fast", "dead", &json!([])).await?, EVICTED, 3.0),
    ];
    let willing =
        add(&cluster, "job-3", &annotated("karpenter.sh/do-not-disrupt: 'false'")).await?;
    cluster.client.add_node("dead").await?;
    let controller = cluster.start(&[POLICY]).await?;
    let tainted = cluster.taint(PLANNED).await?;
    cluster.client.set_taints("dead", &[UNREACHABLE]).await?;

    let mut left = Vec::new();
    for (pod, reason, earliest) in &fates {
        left.push(cluster.leaves(pod, reason).await?.at);
        assert_not_before(left[left.len() - 1], tainted, secs(*earliest));
        let [name, app] = [&pod["metadata"]["name"], &pod["metadata"]["labels"]["app"]]
            .map(|it| it.as_str().unwrap());
        let message = cluster.event(name, "TaintManagerEviction").await?;
        assert!(message.ends_with(&format!("(policy rule {app})")), "{message}");
        let line = if *reason == EVICTED { "pod evicted" } else { "pod deleted" };
        assert_eq!(logged_rule(&controller, name, line).await?, app);
    }
    assert_not_before(left[1].max(left[2]), tainted, secs(5.0));
    // With the default grace period instead of its own, it would go at 15 s.
    assert!(left[3] < tainted + secs(15.0));
    assert!(
        cluster
            .event("job-1", "TaintEvictionHeld")
            .await?
            .contains("annotation karpenter.sh/do-not-disrupt")
    );
    assert!(cluster.leaves(&willing, EVICTED).await?.at < left[4]);
    assert_eq!(logged_rule(&controller, "job-3", "pod evicted").await?, Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_reload_keeps_the_countdown_and_a_bad_one_keeps_the_last_good_policy() -> Result<()> {
    let cluster = TestCluster::new().await?;
    set_rules(&cluster, "")?;
    cluster.client.add_budget("web", "web").await?;
    cluster.client.add_node("pool").await?;
    label(&cluster, &node_path("pool"), Some("yes")).await?;
    cluster.client.add_pod("pooled", "pool", &tolerating("", Some(600))).await?;
    cluster.pod("own", 600).await?;
    label(&cluster, &pod_path("own"), Some("yes")).await?;
    let (held, _) = (cluster.pod("web", 0).await?, cluster.pod("timed", 600).await?);
    let controller = cluster.start(&[POLICY]).await?;
    cluster.taint(PLANNED).await?;
    cluster.client.set_taints("pool", &[PLANNED]).await?;
    controller.wait_for_metric(HELD, 1).await?;
    controller.wait_for_metric(COUNTING, 3).await?;
    assert!(cluster.proxy.calls("/namespaces?").is_empty());

    // Both of these labels were there all along, and had not been kept.
    let ignoring = |it| {
        format!(
            "{{name: {it}, match: {{{it}Selector: {{matchLabels: {{keep: 'yes'}}}}}}, ignore: true}}"
        )
    };
    set_rules(
        &cluster,
        &format!("{}, {}, {{name: short, pdbTimeout: 1s}}", ignoring("pod"), ignoring("node")),
    )?;
    cluster.leaves(&held, DELETED).await?;
    assert_eq!(logged_rule(&controller, "own", "taint ignored").await?, "pod");
    assert_eq!(logged_rule(&controller, "pooled", "taint ignored").await?, "node");

    mount(&cluster, "")?;
    controller.wait_for_metric(VALID, 0).await?;
    assert!(
        controller.logged("keeping the last good policy").await?["cause"]
            .to_string()
            .contains("it is empty")
    );
    cluster.leaves(&cluster.pod("web-2", 0).await?, DELETED).await?;
    assert_eq!(
        (controller.metric(RULES).await?, controller.metric(COUNTING).await?),
        (Some(3.0), Some(1.0))
    );

    set_rules(&cluster, "")?;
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
    let cluster = TestCluster::new().await?;
    let rule =
        "{name: pilot, match: {namespaceSelector: {matchLabels: {keep: 'yes'}}}, ignore: true}";
    set_rules(&cluster, rule)?;
    let mut command = cluster.command();
    command
        .args([POLICY, "--listen=127.0.0.1:0", "--kubeconfig"])
        .arg(cluster.plane.kubeconfig(CONTROLLER)?);
    let refused = printed(&mut command);
    assert!(
        refused.code == 1 && refused.err.contains("needs the RBAC permission to list namespaces"),
        "{}",
        refused.err
    );

    set_rules(&cluster, "")?;
    let controller = cluster.start(&[POLICY]).await?;
    cluster.set_right(("namespaces", "list"), true).await?;
    set_rules(&cluster, rule)?;
    controller.wait_for_metric(MISSING_RIGHT, 1).await?;
    controller.logged("needs the RBAC permission to watch namespaces").await?;
    assert_eq!(
        (controller.metric(VALID).await?, controller.metric(RULES).await?),
        (Some(0.0), Some(0.0))
    );

    let away = || Fault::Reply(503, None, "away".into());
    cluster.proxy.inject("/namespaces?", usize::MAX, away());
    controller.logged("cannot check the policy's RBAC permissions").await?;
    assert_eq!(controller.metric(RULES).await?, Some(0.0));

    // With the right, but with no list to be had, only a failover goes ahead.
    cluster.proxy.heal();
    cluster.proxy.inject("/namespaces?&limit", usize::MAX, away());
    cluster.set_right(("namespaces", "watch"), true).await?;
    controller.wait_for_metric(RULES, 1).await?;
    let (planned, stranded) = (cluster.pod("p", 0).await?, cluster.pod_apart("dead").await?);
    cluster.taint(PLANNED).await?;
    let died = Instant::now();
    cluster.client.set_taints("dead", &[OFF]).await?;
    assert_not_before(cluster.leaves(&stranded, EVICTED).await?.at, died, secs(10.0));
    controller.wait_for_metric(r#"taint_evictor_pods{state="awaiting_labels"}"#, 1).await?;
    cluster.proxy.heal();
    cluster.leaves(&planned, EVICTED).await?;
    controller.wait_for_metric(VALID, 1).await
}

#[tokio::test]
async fn the_example_runs_from_the_manifests_config_map_with_the_components_right() -> Result<()> {
    let cluster = TestCluster::new().await?;
    cluster.plane.apply_manifests(&["namespace-labels"])?;
    let deployment = cluster
        .client
        .get("/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor")
        .await?;
    let spec = &deployment["spec"]["template"]["spec"];
    let (name, container) =
        (spec["volumes"][0]["configMap"]["name"].as_str().unwrap(), &spec["containers"][0]);
    let map =
        cluster.client.get(&format!("/api/v1/namespaces/taint-evictor/configmaps/{name}")).await?;
    let flag = format!(
        "--policy={}/policy.yaml",
        container["volumeMounts"][0]["mountPath"].as_str().unwrap()
    );
    assert!(container["args"].as_array().unwrap().contains(&flag.into()));
    mount(&cluster, map["data"]["policy.yaml"].as_str().unwrap())?;
    let kubeconfig = cluster.plane.service_account_kubeconfig(&cluster.plane.cluster()).await?;
    let controller = cluster.launch_with(&kubeconfig, &[POLICY]).await?.ready().await?;

    mount(&cluster, include_str!("../../manifests/policy/example.yaml"))?;
    controller.wait_for_metric(RULES, 6).await?;
    cluster.pod_apart("kept").await?;
    cluster
        .client
        .patch(
            "/api/v1/namespaces/kept",
            &yaml("{metadata: {labels: {taint-evictor/built-in: keep}}}"),
        )
        .await?;
    cluster.pod("p", 0).await?;
    for node in ["kept", NODE] {
        cluster.client.set_taints(node, &["node.cilium.io/agent-not-ready:NoExecute"]).await?;
    }
    assert_eq!(logged_rule(&controller, "kept", "taint ignored").await?, "kept-by-built-in");
    assert!(cluster.event("p", "TaintEvictionDelayed").await?.ends_with("(policy rule start-up)"));
    Ok(())
}

#[tokio::test]
async fn a_deployment_that_keeps_landing_on_the_tainted_node_loses_few_pods() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _manager = cluster
        .plane
        .start_controllers("deployment-controller,replicaset-controller", &UNLIMITED)?;
    let controller = cluster.start_direct(&[]).await?;
    let template = format!(
        "{{metadata: {{labels: {{app: web}}}}, spec: {{nodeName: {NODE}, containers: [{{name: c, image: none}}]}}}}"
    );
    let spec =
        format!("{{replicas: 10, selector: {{matchLabels: {{app: web}}}}, template: {template}}}");
    cluster.client.create(&yaml(&format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{namespace: default, name: web}}, spec: {spec}}}"))).await?;
    let pods = async || cluster.client.list("/api/v1/namespaces/default/pods").await;
    wait_until("ten pods", async || Ok(pods().await?.len() == 10)).await?;
    let tainted = cluster.taint(PLANNED).await?;
    controller.wait_for_metric(r#"taint_evictor_pods{state="backing_off"}"#, 10).await?;
    tokio::time::sleep_until((tainted + secs(15.0)).into()).await;
    let lost =
        pods().await?.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_string()).count();
    println!("{lost} pods were lost");
    assert!((30..=60).contains(&lost), "{lost}");

    assert_eq!(controller.logged("pod evicted").await?["workload"], "Deployment/web");
    let events = cluster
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
