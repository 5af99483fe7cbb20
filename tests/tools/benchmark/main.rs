//! The built-in controller and taint-evictor, side by side on one real control plane.
//! `docs/performance.md` has the method and the results.

mod apps;
mod bare;
mod churn;
mod contender;
mod deadlines;
mod distance;
mod draining;
mod engine_alone;
mod fleet;
mod observer;
mod overdue;
mod planning;
mod policies;
mod removals;
mod replacing;
mod report;
mod specimens;
mod start_up;
mod status;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use testbed::{cargo::build_controller, control_plane::ControlPlane};

use crate::fleet::Fleet;

/// Measures taint-evictor against the built-in controller. Build it with --release.
#[derive(Parser)]
struct Flags {
    /// The parts to run; all of them by default
    parts: Vec<Part>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// A hundredth of the size, which shows only that the benchmark works
    #[arg(long)]
    tiny: bool,
    /// Measures this taint-evictor, instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Measures the engine with this many pods, in a process of its own
    #[arg(long, hide = true)]
    engine_with: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// One node of 100 pods
    Node,
    /// 1,000 pods on 10 nodes
    Storm,
    /// 1,000 pods on 100 nodes, 20 ms from the API server
    Distant,
    /// 20,000 overdue pods on 1,000 nodes
    Overdue,
    /// A storm and 30,000 countdowns, with 100 rules and with none
    Policy,
    /// A node of 100 single-replica Deployments, replaced first and drained
    Replace,
    /// The start of `drain` among 30,000 pods
    Drain,
    /// 1,000 deadlines spread over a minute
    Deadlines,
    /// Pod churn on untainted nodes
    Churn,
    /// The engine alone
    Engine,
    /// `plan` on snapshots of 30,000 and of 150,000 pods
    Plan,
    /// `plan` on a live cluster of 30,000 pods
    LivePlan,
    /// Start-up with 1,000 nodes and 30,000 pods
    Large,
    /// 1,000 nodes with 30,000 untidy pods go unreachable while it runs
    Outage,
    /// Start-up with 5,000 nodes and 150,000 pods, which needs 20 GiB of memory
    Largest,
    /// 150,000 overdue pods, which needs as much
    LargestOverdue,
    /// Removals while `status` asks about 150,000 pods, which needs as much
    Status,
}

/// What every part works with.
struct Bench {
    plane: ControlPlane,
    fleet: Fleet,
    binary: PathBuf,
    repeats: u16,
    tiny: bool,
}

impl Bench {
    async fn start(binary: PathBuf, repeats: u16, tiny: bool) -> Result<Self> {
        let plane = ControlPlane::start(&[]).await?;
        plane.apply_manifests(&["namespace-labels", "replace-first"])?;
        let fleet = Fleet::new(&plane).await?;
        Ok(Self { plane, fleet, binary, repeats, tiny })
    }

    /// The same on a new control plane. After 20,000 evictions, etcd is far slower at the next.
    async fn afresh(&self) -> Result<Self> {
        Self::start(self.binary.clone(), self.repeats, self.tiny).await
    }

    /// `full`, or less in a tiny run.
    fn scaled(&self, full: u32) -> u32 {
        if self.tiny { full.div_ceil(100).max(2) } else { full }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    if let Some(pods) = flags.engine_with {
        return engine_alone::measure(pods);
    }
    let binary =
        flags.binary.map_or_else(|| build_controller("benchmark"), |it| Ok(it.canonicalize()?))?;
    let bench = Bench::start(binary, flags.repeats, flags.tiny).await?;
    report::preamble(&bench).await?;
    let parts = if flags.parts.is_empty() { Part::value_variants() } else { &flags.parts };
    for part in parts {
        match part {
            Part::Node => removals::one_node(&bench).await?,
            Part::Storm => removals::storm(&bench).await?,
            Part::Distant => removals::distant(&bench).await?,
            Part::Overdue => overdue::against_bare_calls(&bench).await?,
            Part::Policy => policies::run(&bench).await?,
            Part::Replace => replacing::run(&bench).await?,
            Part::Drain => draining::run(&bench).await?,
            Part::Outage => start_up::outage(&bench).await?,
            Part::LargestOverdue => overdue::largest(&bench).await?,
            Part::Status => status::run(&bench).await?,
            Part::Deadlines => deadlines::run(&bench).await?,
            Part::Churn => churn::run(&bench).await?,
            Part::Engine => engine_alone::run(&bench)?,
            Part::Plan => planning::run(&bench).await?,
            Part::LivePlan => planning::live(&bench).await?,
            Part::Large => start_up::run(&bench, 1000, [40.0, 20.0]).await?,
            Part::Largest => start_up::run(&bench, 5000, [100.0, 40.0]).await?,
        }
    }
    Ok(())
}
