//! Flapping taints and churning pods.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed::{client::Client, controller::Controller, objects::tolerating};

const NODES: u32 = 10;
const PODS: usize = 100;
const PACE: Duration = Duration::from_millis(50);
const PERIODS: u32 = 10;

/// The highest values seen in one period.
#[derive(Clone, Copy, Debug, Default)]
struct Peaks {
    memory_mib: f64,
    sockets: usize,
    series: usize,
}

pub async fn run(client: &Client, controller: &Controller, duration: Duration) -> Result<()> {
    for node in 0..NODES {
        client.add_node(&format!("n{node}")).await?;
    }
    client.add_budget("guard", "web").await?;
    let (mut rng, mut pods, mut periods) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    let mut pace = tokio::time::interval(PACE);
    println!("period  memory (MiB)  sockets  series  removals");
    for period in 1..=PERIODS {
        let (started, mut peaks) = (Instant::now(), Peaks::default());
        while started.elapsed() < duration / PERIODS {
            for _ in 0..10 {
                pace.tick().await;
                meddle(client, &mut rng, &mut pods).await?;
            }
            peaks.raise(controller).await?;
        }
        let removals = controller
            .metric("taint_eviction_controller_pod_deletions_total")
            .await?
            .unwrap_or(0.0);
        println!(
            "{period:6}  {:12.1}  {:7}  {:6}  {removals:8}",
            peaks.memory_mib, peaks.sockets, peaks.series
        );
        periods.push(peaks);
    }
    // The first periods fill the pool of connections and the bounded sets of labels.
    let (settled, last) = (periods[2], periods[periods.len() - 1]);
    ensure!(last.memory_mib <= settled.memory_mib + 2.0, "memory grows");
    ensure!(last.sockets <= settled.sockets + 8, "sockets grow");
    ensure!(last.series <= settled.series + 8, "metric series grow");
    println!("Flat.");
    Ok(())
}

/// Replaces one pod with a pod of a new name, or gives a node a taint of a new key, or none.
async fn meddle(client: &Client, rng: &mut fastrand::Rng, pods: &mut Vec<String>) -> Result<()> {
    let node = format!("n{}", rng.u32(0..NODES));
    match rng.u8(0..8) {
        0 => drop(client.set_taints(&node, &[format!("key-{}:NoExecute", rng.u32(..))]).await?),
        1 => drop(client.clear_taints(&node).await?),
        _ => {
            if pods.len() == PODS {
                client.force_delete(&pods.swap_remove(rng.usize(0..PODS))).await?;
            }
            let name = format!("{}-{}", if rng.bool() { "web" } else { "free" }, rng.u64(..));
            let seconds = [None, Some(1), Some(2), Some(600), Some(i64::MAX)][rng.usize(0..5)];
            client.add_pod(&name, &node, &tolerating("", seconds)).await?;
            pods.push(name);
        }
    }
    Ok(())
}

impl Peaks {
    async fn raise(&mut self, controller: &Controller) -> Result<()> {
        let series =
            controller.metrics().await?.lines().filter(|line| !line.starts_with('#')).count();
        *self = Self {
            memory_mib: self.memory_mib.max(controller.process.memory_mib("VmRSS")?),
            sockets: self.sockets.max(controller.process.sockets()?),
            series: self.series.max(series),
        };
        Ok(())
    }
}
