//! How close to their deadlines pods leave.

use std::time::{Duration, Instant};

use anyhow::Result;
use testbed::objects::tolerating;
use tokio::time::sleep_until;

use crate::{
    Bench,
    contender::{Contender, Side},
    fleet::Template,
    observer::Observer,
    report::{Samples, Target, figure, heading, percentile, ratio},
    specimens::node_name,
};

/// Tolerations are whole seconds, so the nodes are tainted at even steps through one second.
const NODES: u32 = 20;

pub async fn run(bench: &Bench) -> Result<()> {
    let (pods, span) = (bench.scaled(1000), bench.scaled(60));
    heading(&format!("{pods} deadlines spread over {span} s"));
    let mut templates = Vec::new();
    for seconds in 1..=span {
        let tolerations = tolerating("maintenance", Some(seconds.into()));
        templates.push(bench.fleet.pod_tolerating(tolerations).await?);
    }
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        ours.push(lateness_ms(bench, Side::Evictor, &templates, pods).await?);
        theirs.push(lateness_ms(bench, Side::Unlimited, &templates, pods).await?);
    }
    let at = |rounds, rank| Samples::of(rounds, |it: &Vec<f64>| percentile(it, rank));
    for (name, rank) in [("median", 50), ("99th percentile", 99), ("worst", 100)] {
        let name = format!("{name} lateness, ms: unlimited built-in");
        ratio(&name, &at(&theirs, rank), &at(&ours, rank), Target::None);
    }
    figure("least lateness, ms", &at(&ours, 0), Target::AtLeast(0.0));
    figure("99th percentile lateness, ms", &at(&ours, 99), Target::AtMost(50.0));
    Ok(())
}

/// Each deadline counts from just before its taint was sent, so the taint's own write is included.
async fn lateness_ms(
    bench: &Bench,
    side: Side,
    templates: &[Template],
    pods: u32,
) -> Result<Vec<f64>> {
    let (fleet, client) = (&bench.fleet, &bench.plane.client);
    fleet.reset(NODES, 0).await?;
    let mut expected = Vec::new();
    let copies = (0..pods).map(|n| {
        let (node, index) = (n % NODES, n as usize * templates.len() / pods as usize);
        let pod = fleet.copy_pod(&templates[index], node);
        expected.push((pod.name.clone(), node as usize, Duration::from_secs(index as u64 + 1)));
        pod
    });
    fleet.write(copies).await?;
    let contender = Contender::start(bench, side).await?;
    let mut observer = Observer::start(client, "default").await?;
    contender.settle().await?;

    let (started, mut tainted) = (Instant::now(), Vec::new());
    for node in 0..NODES {
        sleep_until((started + Duration::from_secs(1) * node / NODES).into()).await;
        tainted.push(Instant::now());
        client.set_taints(&node_name(node), &["maintenance:NoExecute"]).await?;
    }
    let left = observer.departures(pods).await?;
    contender.stop().await?;
    let late = |(name, node, limit): (String, usize, Duration)| {
        ((left[&name] - tainted[node]).as_secs_f64() - limit.as_secs_f64()) * 1e3
    };
    Ok(expected.into_iter().map(late).collect())
}
