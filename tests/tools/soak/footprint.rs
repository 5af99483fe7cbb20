//! What the controller costs when idle, in a large incident, and while budgets hold many pods.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{
    client::Client,
    controller::Controller,
    departures::Departures,
    objects::{budget, pod, tolerating},
    secs,
};

const HELD: u32 = 1000;
const OBSERVATION: Duration = Duration::from_secs(20);

pub async fn run(
    client: &Client,
    controller: &Controller,
    nodes: u32,
    pods_per_node: u32,
) -> Result<()> {
    println!("phase                      seconds  peak MiB  CPU (millicores)  calls/s");
    measure("idle", controller, rest()).await?;
    let pods = nodes * pods_per_node;
    measure(&format!("{pods} pods are created"), controller, async {
        each(nodes, async |n| client.add_node(&format!("n{n}")).await).await?;
        each(pods, async |n| client.create(&sized_pod(n, nodes)).await).await
    })
    .await?;
    measure("every node is unreachable", controller, async {
        let taint = ["node.kubernetes.io/unreachable:NoExecute"];
        each(nodes, async |n| client.set_taints(&format!("n{n}"), &taint).await).await?;
        controller.wait_for_metric(r#"taint_evictor_pods{state="counting_down"}"#, pods).await?;
        rest().await
    })
    .await?;
    let tenth = nodes.div_ceil(10);
    measure(&format!("{} pods are evicted", tenth * pods_per_node), controller, async {
        let taint = ["node.kubernetes.io/unreachable:NoExecute", "k:NoExecute"];
        each(tenth, async |n| client.set_taints(&format!("n{n}"), &taint).await).await?;
        controller
            .wait_for_metric("taint_eviction_controller_pod_deletions_total", tenth * pods_per_node)
            .await
    })
    .await?;
    held_pods(client, controller).await
}

/// A thousand pods, each on a node and behind a budget of its own, and some free pods beside them.
async fn held_pods(client: &Client, controller: &Controller) -> Result<()> {
    each(HELD, async |n| {
        let name = format!("held{n}");
        let mut manifest = pod(&name, &name, &json!([]));
        // The Eviction API lists all the budgets of a namespace for each call.
        manifest["metadata"]["namespace"] = name.clone().into();
        let mut guard = budget(&name, &name);
        guard["metadata"]["namespace"] = name.clone().into();
        client
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await?;
        client.create(&guard).await?;
        client.add_node(&name).await?;
        client.run_pod(&manifest).await?;
        client.set_taints(&name, &["k:NoExecute"]).await
    })
    .await?;
    controller.wait_for_metric(r#"taint_evictor_pods{state="held"}"#, HELD).await?;
    // The Events of all that went before are no part of what holding costs.
    let events =
        r#"taint_evictor_api_calls_total{outcome="success",resource="events",verb="create"}"#;
    let mut written = None;
    while controller.metric(events).await? != written {
        written = controller.metric(events).await?;
        tokio::time::sleep(secs(1.0)).await;
    }
    let calls = measure(&format!("{HELD} budgets hold a pod"), controller, rest()).await?;
    ensure!(
        calls <= 42.0,
        "probes, their node reads, the Lease and the watches exceed their bound"
    );

    let (departures, mut delays) =
        (Departures::watch_namespace(client, "kube-public").await?, Vec::new());
    for n in 0..20 {
        let mut manifest = pod(&format!("free{n}"), "held0", &tolerating("k", Some(1)));
        manifest["metadata"]["namespace"] = "kube-public".into();
        let due = Instant::now() + secs(1.0);
        delays.push(departures.wait_for(&client.create(&manifest).await?).await?.at - due);
    }
    let worst = delays.into_iter().max().context("no free pod")?;
    println!(
        "Beside them, the latest of 20 free pods left {} ms after its deadline.",
        worst.as_millis()
    );
    ensure!(worst <= secs(0.1), "held pods delay a free one");
    Ok(())
}

/// A pod of about 10 kB, with the API server's default tolerations.
fn sized_pod(index: u32, nodes: u32) -> Value {
    let mut manifest = pod(&format!("p-{index}"), &format!("n{}", index % nodes), &json!([]));
    manifest["metadata"]["annotations"] = json!({"padding": "x".repeat(8500)});
    manifest
}

async fn each(count: u32, make: impl AsyncFn(u32) -> Result<Value>) -> Result<()> {
    stream::iter(0..count)
        .map(|n| make(n))
        .buffer_unordered(16)
        .try_for_each(async |_| Ok(()))
        .await
}

async fn rest() -> Result<()> {
    tokio::time::sleep(OBSERVATION).await;
    Ok(())
}

/// Prints what `phase` cost the controller, and returns its API calls a second.
async fn measure(
    name: &str,
    controller: &Controller,
    phase: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let usage = async || {
        let text = controller.metrics().await?;
        let calls = text.lines().filter(|line| line.starts_with("taint_evictor_api_calls_total"));
        let calls: f64 =
            calls.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
        anyhow::Ok((controller.process.cpu_seconds()?, calls))
    };
    let (started, before) = (Instant::now(), usage().await?);
    phase.await?;
    let (seconds, after) = (started.elapsed().as_secs_f64(), usage().await?);
    let (millicores, calls) =
        (1000.0 * (after.0 - before.0) / seconds, (after.1 - before.1) / seconds);
    println!(
        "{name:<26} {seconds:7.1}  {:8.1}  {millicores:16.1}  {calls:7.1}",
        controller.process.memory_mib("VmHWM")?
    );
    Ok(calls)
}
