//! How fast due pods leave, and what that asks of the API server and of its other clients.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::client::Client;
use tokio::time::sleep;

use crate::{
    Bench,
    bare::Bare,
    contender::{Contender, Side},
    distance,
    observer::Observer,
    report::{Samples, Target, figure, heading, percentile, ratio},
};

const NEIGHBOUR_PAUSE: Duration = Duration::from_millis(50);

/// What one round cost. The API server's figures are for each pod, and include Events.
struct Round {
    first_ms: f64,
    last_ms: f64,
    server_cpu_ms: f64,
    calls: f64,
    events: f64,
    /// The times of another client's reads meanwhile.
    neighbour_ms: Vec<f64>,
}

/// What each side is given to do, how often, and from where.
struct Work {
    nodes: u32,
    pods_per_node: u32,
    repeats: u16,
    cluster: Value,
}

impl Work {
    fn new(bench: &Bench, nodes: u32, pods_per_node: u32) -> Self {
        Self { nodes, pods_per_node, repeats: bench.repeats, cluster: bench.plane.cluster() }
    }
}

pub async fn one_node(bench: &Bench) -> Result<()> {
    let pods = bench.scaled(100);
    heading(&format!("One node of {pods} pods"));
    let sides = [Some(Side::Evictor), Some(Side::Stock), Some(Side::Unlimited), None];
    let [ours, stock, unlimited, bare] = rounds(bench, sides, &Work::new(bench, 1, pods)).await?;
    let last = |rounds| Samples::of(rounds, |it: &Round| it.last_ms);
    ratio("last pod, ms: stock built-in", &last(&stock), &last(&ours), Target::AtLeast(30.0));
    ratio("last pod, ms: unlimited built-in", &last(&unlimited), &last(&ours), Target::None);
    ratio("last pod, ms: bare calls", &last(&bare), &last(&ours), Target::None);
    let first = |rounds| Samples::of(rounds, |it: &Round| it.first_ms);
    ratio("first pod, ms: unlimited built-in", &first(&unlimited), &first(&ours), Target::None);

    heading("One node of 1 pod");
    let [ours, stock] =
        rounds(bench, [Some(Side::Evictor), Some(Side::Stock)], &Work::new(bench, 1, 1)).await?;
    ratio("the pod, ms: stock built-in", &last(&stock), &last(&ours), Target::None);
    Ok(())
}

pub async fn storm(bench: &Bench) -> Result<()> {
    let (nodes, pods_per_node) = (10, bench.scaled(100));
    heading(&format!("{} pods on {nodes} nodes", nodes * pods_per_node));
    let mut idle = Vec::new();
    let _ = tokio::time::timeout(NEIGHBOUR_PAUSE * 20, neighbour(bench, &mut idle)).await;
    let sides = [Some(Side::Evictor), Some(Side::Unlimited), None];
    let [ours, unlimited, bare] =
        rounds(bench, sides, &Work::new(bench, nodes, pods_per_node)).await?;
    let compare = |name: &str, other: &[Round], pick: fn(&Round) -> f64, target| {
        ratio(name, &Samples::of(other, pick), &Samples::of(&ours, pick), target);
    };
    for (other, rounds, speed) in
        [("unlimited built-in", unlimited, 2.5), ("bare calls", bare, 0.9)]
    {
        let name = |what| format!("{what}: {other}");
        compare(&name("last pod, ms"), &rounds, |it| it.last_ms, Target::AtLeast(speed));
        compare(&name("API server CPU a pod, ms"), &rounds, |it| it.server_cpu_ms, Target::None);
        compare(&name("calls a pod"), &rounds, |it| it.calls, Target::None);
        compare(&name("of which Events"), &rounds, |it| it.events, Target::None);
        let median = |it: &Round| percentile(&it.neighbour_ms, 50);
        compare(&name("neighbour's median read, ms"), &rounds, median, Target::None);
        let tail = |it: &Round| percentile(&it.neighbour_ms, 99);
        compare(&name("neighbour's 99th percentile, ms"), &rounds, tail, Target::None);
    }
    figure("neighbour's read when idle, ms", &Samples(idle), Target::None);
    Ok(())
}

/// The milliseconds until the last pod of a storm has left.
pub async fn storm_times(bench: &Bench, sides: [Side; 2]) -> Result<[Samples; 2]> {
    let rounds = rounds(bench, sides.map(Some), &Work::new(bench, 10, bench.scaled(100))).await?;
    Ok(rounds.map(|it| Samples::of(&it, |it| it.last_ms)))
}

pub async fn distant(bench: &Bench) -> Result<()> {
    let cluster = distance::away(bench.plane.cluster(), Duration::from_millis(20)).await?;
    let repeats = if bench.tiny { 1 } else { bench.repeats.max(5) };
    let work = Work { nodes: bench.scaled(100), pods_per_node: 10, repeats, cluster };
    heading(&format!(
        "{} pods on {} nodes, 20 ms away, {repeats} repeats",
        10 * work.nodes,
        work.nodes
    ));
    let [ours, bare] = rounds(bench, [Some(Side::Evictor), None], &work).await?;
    let compare = |name: &str, pick: fn(&Round) -> f64, target| {
        ratio(name, &Samples::of(&bare, pick), &Samples::of(&ours, pick), target);
    };
    compare("last pod, ms: bare calls", |it| it.last_ms, Target::AtLeast(0.95));
    compare("first pod, ms: bare calls", |it| it.first_ms, Target::None);
    compare("calls a pod: bare calls", |it| it.calls, Target::None);
    compare("of which Events: bare calls", |it| it.events, Target::None);
    Ok(())
}

/// The sides take turns, so that a drift of the machine falls on all. `None` is the bare calls.
async fn rounds<const N: usize>(
    bench: &Bench,
    sides: [Option<Side>; N],
    work: &Work,
) -> Result<[Vec<Round>; N]> {
    let mut results = [const { Vec::new() }; N];
    for _ in 0..work.repeats {
        for (side, results) in sides.iter().zip(&mut results) {
            results.push(round(bench, *side, work).await?);
        }
    }
    Ok(results)
}

async fn round(bench: &Bench, side: Option<Side>, work: &Work) -> Result<Round> {
    let (client, server) = (&bench.plane.client, bench.plane.api_server()?);
    let (&Work { nodes, pods_per_node, .. }, cluster) = (work, &work.cluster);
    let pods = nodes * pods_per_node;
    bench.fleet.reset(nodes, pods_per_node).await?;
    let bare = Bare::prepare(bench, cluster).await?;
    let contender = match side {
        Some(side) => Some(Contender::start_at(bench, side, cluster).await?),
        None => None,
    };
    let settle = async || {
        if let Some(contender) = &contender {
            return contender.settle().await;
        }
        sleep(Duration::from_secs(1)).await;
        Ok(())
    };
    let mut observer = Observer::start(client, "default").await?;
    let calls_before = calls(client).await?;
    settle().await?;

    let (cpu_before, started, mut neighbour_ms) = (server.cpu_seconds()?, Instant::now(), vec![]);
    let removal = async {
        // The taints are the operator's calls, and cost the API server the same for every side.
        let evictions = async { if side.is_none() { bare.evict_all().await } else { Ok(()) } };
        tokio::try_join!(bench.fleet.taint(nodes, "maintenance:NoExecute"), evictions)?;
        observer.departures(pods).await
    };
    let left = tokio::select! {
        left = removal => left.with_context(|| format!("in a round of {side:?}"))?,
        Err(error) = neighbour(bench, &mut neighbour_ms) => return Err(error),
    };
    settle().await?;
    let (cpu, calls_after) = (server.cpu_seconds()? - cpu_before, calls(client).await?);
    if let Some(contender) = contender {
        contender.stop().await?;
    }
    let since_start = |at: Option<&Instant>| Some((*at? - started).as_secs_f64() * 1e3);

    let pods = f64::from(pods);
    Ok(Round {
        first_ms: since_start(left.values().min()).context("no pod")?,
        last_ms: since_start(left.values().max()).context("no pod")?,
        server_cpu_ms: cpu * 1e3 / pods,
        calls: (calls_after.0 - calls_before.0 - f64::from(nodes)) / pods,
        events: (calls_after.1 - calls_before.1) / pods,
        neighbour_ms,
    })
}

/// Reads a small object again and again, and notes how long each read takes.
async fn neighbour(bench: &Bench, times_ms: &mut Vec<f64>) -> Result<()> {
    loop {
        let started = Instant::now();
        bench.plane.client.get("/api/v1/namespaces/default").await?;
        times_ms.push(started.elapsed().as_secs_f64() * 1e3);
        sleep(NEIGHBOUR_PAUSE).await;
    }
}

/// The calls so far, by the API server's own count, whose labels hold each of `labels`.
pub async fn count_calls<const N: usize>(
    client: &Client,
    labels: [&[&str]; N],
) -> Result<[f64; N]> {
    let metrics = client.fetch("/metrics").await?.1;
    Ok(labels.map(|labels| {
        let counters = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && labels.iter().all(|label| line.contains(label))
                && !line.contains("verb=\"WATCH\"")
        });
        counters.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }))
}

/// The calls on pods, nodes and Events, and those on Events alone.
async fn calls(client: &Client) -> Result<(f64, f64)> {
    let [pods, nodes, events] = count_calls(
        client,
        [&[r#",resource="pods""#], &[r#",resource="nodes""#], &[r#",resource="events""#]],
    )
    .await?;
    Ok((pods + nodes + events, events))
}
