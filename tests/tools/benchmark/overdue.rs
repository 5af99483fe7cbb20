//! Starting when every pod is already past its deadline.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::{
    Bench,
    bare::Bare,
    contender::{Contender, Side},
    observer::Observer,
    removals::count_calls,
    report::{Samples, Target, figure, heading, ratio},
};

/// That of the manifests.
const MEMORY_LIMIT_MIB: f64 = 512.0;

struct Round {
    seconds: f64,
    reads_a_pod: f64,
    peak_mib: f64,
}

pub async fn against_bare_calls(bench: &Bench) -> Result<()> {
    let (nodes, pods_per_node) = (bench.scaled(1000), 20);
    heading(&format!("{} overdue pods on {nodes} nodes", nodes * pods_per_node));
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        ours.push(evictor(&bench.afresh().await?, nodes, pods_per_node, 100).await?);
        let bench = &bench.afresh().await?;
        let mut observer = prepare(bench, nodes, pods_per_node).await?;
        let (client, started) =
            (Bare::prepare(bench, &bench.plane.cluster()).await?, Instant::now());
        client.evict_all().await?;
        bare.push(last(&mut observer, nodes * pods_per_node, started).await?);
    }
    let seconds = Samples::of(&ours, |it| it.seconds);
    ratio("last pod, s: bare calls", &Samples(bare), &seconds, Target::AtLeast(0.95));
    figure("node reads a pod", &Samples::of(&ours, |it| it.reads_a_pod), Target::AtMost(0.1));
    figure("peak memory, MiB", &Samples::of(&ours, |it| it.peak_mib), Target::None);
    Ok(())
}

pub async fn largest(bench: &Bench) -> Result<()> {
    let (nodes, pods_per_node) = (bench.scaled(5000), 30);
    heading(&format!(
        "{} overdue pods on {nodes} nodes, once, until a tenth have left",
        nodes * pods_per_node
    ));
    let round = evictor(bench, nodes, pods_per_node, 10).await?;
    figure("a tenth have left, s", &Samples(vec![round.seconds]), Target::None);
    figure("peak memory, MiB", &Samples(vec![round.peak_mib]), Target::AtMost(MEMORY_LIMIT_MIB));
    Ok(())
}

async fn prepare(bench: &Bench, nodes: u32, pods_per_node: u32) -> Result<Observer> {
    bench.fleet.reset(nodes, pods_per_node).await?;
    bench.fleet.taint(nodes, "maintenance:NoExecute").await?;
    Observer::start(&bench.plane.client, "default").await
}

async fn last(observer: &mut Observer, pods: u32, started: Instant) -> Result<f64> {
    let last = observer.departures(pods).await?.into_values().max().context("no pod")?;
    Ok((last - started).as_secs_f64())
}

/// Timed from the start of the process, so that its lists count, until `percent` of the pods have left.
async fn evictor(bench: &Bench, nodes: u32, pods_per_node: u32, percent: u32) -> Result<Round> {
    let reads = async || {
        count_calls(&bench.plane.client, [&[r#",resource="nodes""#, r#"verb="GET""#]]).await
    };
    let (mut observer, pods) =
        (prepare(bench, nodes, pods_per_node).await?, nodes * pods_per_node * percent / 100);
    let ([before], started) = (reads().await?, Instant::now());
    let contender = Contender::launch(bench, Side::Evictor, &bench.plane.cluster()).await?;
    let seconds = last(&mut observer, pods, started).await?;
    contender.evictor().context("not taint-evictor")?.wait_for_readiness(true).await?;
    let peak_mib = contender.process().memory_mib("VmHWM")?;
    contender.stop().await?;
    let [after] = reads().await?;
    Ok(Round { seconds, reads_a_pod: (after - before) / f64::from(pods), peak_mib })
}
