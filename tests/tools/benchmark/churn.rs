//! What pods that come and go on untainted nodes cost. Both controllers see the same events.

use std::{collections::VecDeque, time::Duration};

use anyhow::Result;
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    Bench,
    contender::{Contender, Side},
    report::{Samples, Target, figure, heading, ratio},
};

const NODES: u32 = 100;
/// Events come one at a time, as they do in a cluster. A batch would be cheaper to read.
const GAP: Duration = Duration::from_millis(3);

pub async fn run(bench: &Bench) -> Result<()> {
    let (fleet, pods) = (&bench.fleet, bench.scaled(2000));
    heading(&format!("Churn: {pods} pods each created, updated and deleted, in each repeat"));
    fleet.reset(NODES, 0).await?;
    let ours = Contender::start(bench, Side::Evictor).await?;
    let theirs = Contender::start(bench, Side::Stock).await?;
    theirs.settle().await?;
    let cpu = || anyhow::Ok([ours.process().cpu_seconds()?, theirs.process().cpu_seconds()?]);
    let (mut micros, mut memory) = (Vec::new(), Vec::new());
    let mut pace = interval(GAP);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The first round only warms up.
    for _ in 0..=bench.repeats {
        let (before, mut live) = (cpu()?, VecDeque::new());
        for step in 0..pods + NODES {
            if step < pods {
                pace.tick().await;
                live.push_back(fleet.copy_pod(&fleet.pod, step % NODES));
                fleet.put(&live[live.len() - 1]).await?;
            }
            if step >= NODES
                && let Some(oldest) = live.pop_front()
            {
                pace.tick().await;
                fleet.put(&oldest).await?;
                pace.tick().await;
                fleet.delete(&oldest).await?;
            }
        }
        let after = cpu()?;
        micros.push([0, 1].map(|side| (after[side] - before[side]) * 1e6 / f64::from(3 * pods)));
        memory.push(ours.process().memory_mib("VmRSS")?);
    }
    let side = |side: usize| Samples::of(&micros[1..], |it| it[side]);
    ratio("CPU an event, µs: stock built-in", &side(1), &side(0), Target::AtLeast(1.0));
    let growth = Samples::of(&memory[1..], |it| it - memory[0]);
    figure("memory, MiB", &Samples(memory), Target::None);
    figure("growth since the warm-up, MiB", &growth, Target::AtMost(1.0));
    ours.stop().await
}
