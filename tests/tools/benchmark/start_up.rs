//! Starting in a large cluster: with no taint, and with every node unreachable.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use crate::{
    Bench,
    contender::{Contender, Side},
    policies,
    report::{Samples, Target, figure, heading, ratio},
};

const PODS_PER_NODE: u32 = 30;
const UNREACHABLE: &str = "node.kubernetes.io/unreachable:NoExecute";
const COUNTING: &str = r#"taint_evictor_pods{state="counting_down"}"#;

struct Start {
    ready_seconds: f64,
    peak_mib: f64,
    cpu_seconds: f64,
}

/// The two `memory_targets` are for no taint and for every node unreachable.
pub async fn run(bench: &Bench, nodes: u32, memory_targets: [f64; 2]) -> Result<()> {
    let nodes = bench.scaled(nodes);
    let pods = nodes * PODS_PER_NODE;
    heading(&format!("{nodes} nodes and {pods} pods, no taint"));
    bench.fleet.reset(nodes, PODS_PER_NODE).await?;
    compare(bench, 0, Target::AtLeast(10.0), memory_targets[0]).await?;
    heading("The same, every node unreachable");
    bench.fleet.taint(nodes, UNREACHABLE).await?;
    compare(bench, pods, Target::None, memory_targets[1]).await
}

/// An untidy cluster, and the controller as the manifests run it. The taints arrive while it runs, so
/// that it writes an Event for each countdown, and it is then started again among them.
pub async fn outage(bench: &Bench) -> Result<()> {
    let nodes = bench.scaled(1000);
    let pods = nodes * PODS_PER_NODE;
    heading(&format!("{nodes} nodes with {pods} untidy pods go unreachable"));
    policies::write_rules(bench, &[])?;
    bench.fleet.reset_untidy(nodes, PODS_PER_NODE).await?;
    let (mut ours, mut theirs, mut restarted) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        theirs.push(peak_in_outage(bench, Side::Stock, nodes).await?);
        ours.push(peak_in_outage(bench, Side::WithPolicy, nodes).await?);
        restarted.push(start(bench, Side::WithPolicy, pods).await?.peak_mib);
    }
    let theirs = Samples(theirs);
    ratio("peak memory, MiB: stock built-in", &theirs, &Samples(ours), Target::AtLeast(25.0));
    figure("peak memory after a restart, MiB", &Samples(restarted), Target::None);
    Ok(())
}

async fn peak_in_outage(bench: &Bench, side: Side, nodes: u32) -> Result<f64> {
    bench.fleet.set_taints(nodes, &[]).await?;
    let contender = Contender::start(bench, side).await?;
    contender.settle().await?;
    bench.fleet.taint(nodes, UNREACHABLE).await?;
    if let Some(evictor) = contender.evictor() {
        evictor.wait_for_metric(COUNTING, nodes * PODS_PER_NODE).await?;
    }
    contender.settle().await?;
    let peak = contender.process().memory_mib("VmHWM")?;
    contender.stop().await?;
    Ok(peak)
}

/// The peak memory after a start with 1,000 unreachable nodes.
pub async fn countdown_memory(bench: &Bench, sides: [Side; 2]) -> Result<[Samples; 2]> {
    let (nodes, mut peaks) = (bench.scaled(1000), [Vec::new(), Vec::new()]);
    bench.fleet.reset(nodes, PODS_PER_NODE).await?;
    bench.fleet.taint(nodes, UNREACHABLE).await?;
    for _ in 0..bench.repeats {
        for (side, peaks) in sides.into_iter().zip(&mut peaks) {
            peaks.push(start(bench, side, nodes * PODS_PER_NODE).await?.peak_mib);
        }
    }
    Ok(peaks.map(Samples))
}

async fn compare(bench: &Bench, countdowns: u32, sooner: Target, smaller: f64) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        ours.push(start(bench, Side::Evictor, countdowns).await?);
        theirs.push(start(bench, Side::Stock, countdowns).await?);
    }
    let row = |name, pick: fn(&Start) -> f64, target| {
        ratio(name, &Samples::of(&theirs, pick), &Samples::of(&ours, pick), target);
    };
    row("ready, s: stock built-in", |it| it.ready_seconds, sooner);
    row("peak memory, MiB: stock built-in", |it| it.peak_mib, Target::AtLeast(smaller));
    row("CPU until idle, s: stock built-in", |it| it.cpu_seconds, Target::None);
    let server = bench.plane.api_server()?.memory_mib("VmHWM")?;
    figure("the API server's peak memory so far, MiB", &Samples(vec![server]), Target::None);
    Ok(())
}

async fn start(bench: &Bench, side: Side, countdowns: u32) -> Result<Start> {
    let contender = Contender::start(bench, side).await?;
    let (canary_left, mut ready_after) = (Instant::now(), contender.ready_after);
    // taint-evictor could remove the canary before it has listed the other nodes' pods.
    if let Some(evictor) = contender.evictor() {
        while evictor.metric(COUNTING).await? < Some(countdowns.into()) {
            sleep(Duration::from_millis(100)).await;
            ready_after = contender.ready_after + canary_left.elapsed();
        }
    }
    contender.settle().await?;
    let process = contender.process();
    let (peak_mib, cpu_seconds) = (process.memory_mib("VmHWM")?, process.cpu_seconds()?);
    contender.stop().await?;
    Ok(Start { ready_seconds: ready_after.as_secs_f64(), peak_mib, cpu_seconds })
}
