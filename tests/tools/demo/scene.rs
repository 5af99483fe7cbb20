//! What the demo does and prints. Every line of its timeline is read from the API server.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{
    binaries::program,
    client::Client,
    control_plane::{ADMIN, ControlPlane},
    controller::isolated,
    objects::{budget, tolerating},
    process::{Process, run},
    snapshots::with,
    wait_until,
    workloads::{Runners, deployment},
};

const TAINT: &str = "maintenance=true:NoExecute";
const POLICY: &str = "--policy=policy.yaml";
const RULES: &str = "\
apiVersion: taint-evictor/v1
kind: Policy
rules:
  - name: batch
    match: {podSelector: {matchLabels: {app: job}}}
    settle: 3s
  - name: maintenance
    match: {taints: [maintenance]}
    pdbTimeout: 10s
  - name: no-downtime
    match: {podSelector: {matchLabels: {app: web}}}
    replaceFirst: true
";

const START_UP: Duration = Duration::from_secs(4);
const SERVICE: &str = "default/web";

/// Like `println!`, but a closed pipe is an error, which unwinds in good order.
macro_rules! say {
    ($($words:tt)*) => { writeln!(io::stdout(), $($words)*)? };
}

/// The pods that have no owner: each one's name, what is special about it, and its tolerations.
fn cast() -> [(&'static str, &'static str, Value); 6] {
    let no_schedule = json!([{"key": "maintenance", "operator": "Exists", "effect": "NoSchedule"}]);
    [
        ("plain", "no toleration", json!([])),
        ("noschedule", "tolerates only NoSchedule", no_schedule),
        ("job", "no toleration, and matches the rule batch", json!([])),
        ("timed", "tolerates the taint for 5 s", tolerating("maintenance", Some(5))),
        ("unlimited", "tolerates the taint for ever", tolerating("maintenance", None)),
        ("guarded", "no toleration, behind a PDB that allows no disruption", json!([])),
    ]
}

pub async fn play(binary: &Path, keep: bool) -> Result<()> {
    say!("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on 127.0.0.1");
    let plane = ControlPlane::start(&[]).await?;
    let runners = Runners::start(&plane).await?;
    let (client, kubeconfig) = (&plane.client, plane.kubeconfig(ADMIN)?);
    show_drain(binary, &plane, &runners).await?;
    // The timeline is to have none of the drain's.
    client.delete("/api/v1/namespaces/default/events").await?;

    say!("\n== A NoExecute taint, under the controller\n");
    fs::write(plane.dir().join("policy.yaml"), RULES)?;
    say!("Starting taint-evictor run {POLICY}, with these rules:\n");
    for line in RULES.lines() {
        say!("  {line}");
    }
    let controller = plane.launch_controller(binary, &[POLICY]).await?.ready().await?;

    let mut guard = budget("guard", "guarded");
    guard["spec"] = json!({"minAvailable": 1, "selector": guard["spec"]["selector"]});
    client.create(&guard).await?;
    populate(client, "node-1", "").await?;
    wait_until("the budgets to see their pods", async || {
        let budgets = client.list("/apis/policy/v1/poddisruptionbudgets").await?;
        Ok(budgets.iter().all(|it| it["status"]["currentHealthy"] == 1))
    })
    .await?;
    client.add_pool_node("node-2", "default").await?;
    say!("\nnode-1 holds seven pods:");
    say!("  {:<11} the replica that has just moved here", "web-…");
    for (name, role, _) in cast() {
        say!("  {name:<11} {role}");
    }
    let plan = ["plan", "--node=node-1", &format!("--taint={TAINT}"), POLICY].map(String::from);
    say!("\nBefore the taint: taint-evictor {}\n", plan.join(" "));
    let planned =
        run(isolated(binary, plane.dir()).args(plan).arg("--kubeconfig").arg(&kubeconfig))?;
    for line in String::from_utf8(planned)?.lines() {
        say!("  {line}");
    }
    say!("\nTimeline, from the pods' Events and the Service's EndpointSlice:");
    show_timeline(client, &runners).await?;
    say!(
        "\nThe Service web never had fewer than {} ready endpoint.",
        runners.endpoints.of(SERVICE).fewest
    );

    say!("\nPods now:");
    for line in plane
        .kubectl(&["get", "pods", "-o=custom-columns=NAME:.metadata.name,NODE:.spec.nodeName"])?
        .lines()
    {
        say!("  {line}");
    }
    say!("\nMetrics:");
    let metrics = controller.metrics().await?;
    for line in metrics.lines().filter(|line| {
        line.starts_with("taint_") && !line.contains("_bucket") && !line.ends_with(" 0")
    }) {
        say!("  {line}");
    }

    if keep {
        populate(client, "node-2", "-2").await?;
        client.add_pool_node("node-3", "default").await?;
        say!(
            "\nThe control plane is still up, and node-2 has web and six fresh pods. In another shell:\n"
        );
        say!("  export KUBECONFIG={}", kubeconfig.display());
        say!("  alias kubectl={}", program("kubectl")?.display());
        let policy = plane.dir().join("policy.yaml");
        say!(
            "  {} plan --node node-2 --taint {TAINT} --policy {}",
            binary.display(),
            policy.display()
        );
        say!("  {} drain node-2 --dry-run", binary.display());
        say!("  kubectl taint node node-2 {TAINT}");
        say!("  kubectl describe pod timed-2");
        say!("  curl http://{}/metrics", controller.address);
        say!("\nA stand-in plays the kubelets, so no container runs. Press Ctrl-C to stop.");
        std::future::pending::<()>().await;
    }
    Ok(())
}

/// Drains `node-0`, which leaves `web` on `node-1`.
async fn show_drain(binary: &Path, plane: &ControlPlane, runners: &Runners) -> Result<()> {
    let client = &plane.client;
    client.add_pool_node("node-0", "default").await?;
    client.deploy(&deployment("default", "web", 1), &json!({"minAvailable": 1})).await?;
    let spec = "kind: DaemonSet, spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: node-0}}}}";
    let mut agent = with(deployment("default", "agent", 1), spec);
    agent["spec"]["replicas"] = Value::Null;
    client.create(&agent).await?;
    runners.endpoints.wait_for(SERVICE, 1).await?;
    wait_until("the agent", async || {
        Ok(client.list("/api/v1/pods?fieldSelector=status.phase=Running").await?.len() == 2)
    })
    .await?;
    client.add_pool_node("node-1", "default").await?;
    runners.kubelets.set_start_up(START_UP);

    say!("\n== A drain, with nothing installed\n");
    say!(
        "node-0 holds a DaemonSet's agent, and web: a Deployment's one replica, behind minAvailable: 1, which takes {START_UP:?} to start."
    );
    say!("\n$ taint-evictor drain node-0");
    let mut drain = isolated(binary, plane.dir());
    drain.args(["drain", "node-0"]).env("KUBECONFIG", plane.kubeconfig(ADMIN)?);
    // On a terminal, the command shows its live lines.
    drain.envs(std::env::var("TERM").map(|it| ("TERM", it)));
    let mut drain = Process::start_with_own_output(&mut drain, Path::new("taint-evictor drain"))?;
    ensure!(drain.exit().await?.success(), "the drain did not finish");
    say!(
        "\nThrough the drain, the Service web had at least {} ready endpoint.",
        runners.endpoints.of(SERVICE).fewest
    );
    Ok(())
}

async fn populate(client: &Client, node: &str, suffix: &str) -> Result<()> {
    for (name, _, tolerations) in cast() {
        client.add_pod(&format!("{name}{suffix}"), node, &tolerations).await?;
    }
    Ok(())
}

/// Taints the node, and prints Events as they come until all pods but one have been removed.
async fn show_timeline(client: &Client, runners: &Runners) -> Result<()> {
    let started = Instant::now();
    client.set_taints("node-1", &[TAINT]).await?;
    say!("   0.0s  {:<11} Tainted with {TAINT}", "node-1");
    let (mut shown, mut endpoints) = (HashSet::new(), 1);
    wait_until("six pods to be removed", async || {
        let events = client
            .list("/api/v1/namespaces/default/events?fieldSelector=source=taint-evictor")
            .await?;
        let (ready, second) =
            (runners.endpoints.of(SERVICE).ready, started.elapsed().as_secs_f64());
        if std::mem::replace(&mut endpoints, ready) != ready {
            say!("  {second:4.1}s  {:<11} Ready endpoints: {ready}", "Service web");
        }
        for event in events.iter().filter(|it| shown.insert(it["metadata"]["uid"].to_string())) {
            let [pod, message] = [&event["involvedObject"]["name"], &event["message"]]
                .map(|it| it.as_str().unwrap_or_default());
            let pod = if pod.starts_with("web-") { "web-…" } else { pod };
            say!("  {second:4.1}s  {pod:<11} {message}");
        }
        Ok(events.iter().filter(|it| it["reason"] == "TaintManagerEviction").count() >= 6)
    })
    .await
}
