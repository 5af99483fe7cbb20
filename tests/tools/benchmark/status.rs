//! Whether a long answer to `status` holds up a removal.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testbed::controller::isolated;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    Bench,
    contender::{Contender, Side},
    observer::Observer,
    report::{Samples, Target, figure, heading, percentile, ratio},
    specimens::node_name,
};

const PODS_PER_NODE: u32 = 30;

pub async fn run(bench: &Bench) -> Result<()> {
    let (fleet, nodes, probes) = (&bench.fleet, bench.scaled(5000), bench.scaled(40));
    heading(&format!("status of {} countdowns, once", nodes * PODS_PER_NODE));
    fleet.reset(nodes + 2 * probes, 0).await?;
    let homes = (0..nodes * PODS_PER_NODE).map(|n| n % nodes).chain(nodes..nodes + 2 * probes);
    fleet.write(homes.map(|node| fleet.copy_pod(&fleet.pod, node))).await?;
    fleet.taint(nodes, "node.kubernetes.io/unreachable:NoExecute").await?;
    let contender = Contender::launch(bench, Side::Evictor, &bench.plane.cluster()).await?;
    let controller = contender.evictor().context("not taint-evictor")?;
    controller.wait_for_readiness(true).await?;
    contender.settle().await?;
    let mut observer = Observer::start(&bench.plane.client, "default").await?;
    let mut milliseconds_to_remove = async |first: u32| -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for probe in first..first + probes {
            sleep(Duration::from_millis(200)).await;
            let tainted = Instant::now();
            bench
                .plane
                .client
                .set_taints(&node_name(nodes + probe), &["maintenance:NoExecute"])
                .await?;
            let left =
                observer.departures(probe + 1).await?.into_values().max().context("no pod")?;
            times.push((left - tainted).as_secs_f64() * 1e3);
        }
        Ok(times)
    };
    let undisturbed = milliseconds_to_remove(0).await?;
    let mib_before = controller.process.memory_mib("VmHWM")?;

    let mut status = isolated(&bench.binary, bench.plane.dir());
    status.args(["status", "--endpoint", &controller.address]).stdout(Stdio::null());
    let done = Arc::new(AtomicBool::new(false));
    let is_done = done.clone();
    let asking = spawn_blocking(move || {
        let mut seconds = Vec::new();
        while seconds.is_empty() || !is_done.load(Ordering::Relaxed) {
            let began = Instant::now();
            ensure!(status.status()?.success(), "status failed");
            seconds.push(began.elapsed().as_secs_f64());
        }
        Ok(seconds)
    });
    let meanwhile = milliseconds_to_remove(probes).await;
    done.store(true, Ordering::Relaxed);
    let (meanwhile, seconds) = (meanwhile?, asking.await??);

    figure("the whole table, s", &Samples(seconds), Target::None);
    for (name, rank) in [("median", 50), ("worst", 100)] {
        let [alone, asked] =
            [&undisturbed, &meanwhile].map(|it| Samples(vec![percentile(it, rank)]));
        ratio(&format!("{name} removal, ms: with nobody asking"), &alone, &asked, Target::None);
    }
    let growth = controller.process.memory_mib("VmHWM")? - mib_before;
    figure("growth of its peak memory, MiB", &Samples(vec![growth]), Target::None);
    contender.stop().await
}
