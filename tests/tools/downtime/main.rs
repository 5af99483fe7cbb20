//! The long test that `replaceFirst` leaves no workload worse off.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{
    cargo::build_controller,
    control_plane::ControlPlane,
    downtime::{self, judge::Verdict, tally::Tally},
};

/// So many cases share a control plane.
const BATCH: usize = 100;

/// Taints a node of random workloads with and without replaceFirst, and compares what happens.
#[derive(Parser)]
struct Flags {
    /// The cases to replay, by their seeds
    #[arg(conflicts_with_all = ["cases", "seed"])]
    replay: Vec<u64>,
    #[arg(long, default_value_t = 100)]
    cases: u64,
    /// The seed of the first case
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Tells what happened in every case, and not only in those that are worse
    #[arg(long)]
    verbose: bool,
    /// Tests this taint-evictor, instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let binary =
        flags.binary.map_or_else(|| build_controller("downtime"), |it| Ok(it.canonicalize()?))?;
    let seeds = if flags.replay.is_empty() {
        (flags.seed..flags.seed + flags.cases).collect()
    } else {
        flags.replay
    };
    let mut tally = Tally::default();
    for batch in seeds.chunks(BATCH) {
        eprintln!("Playing {} cases from seed {}", batch.len(), batch[0]);
        let plane = ControlPlane::start(&[]).await?;
        tally.0.extend(downtime::run(&plane, &binary, batch).await?);
    }
    for outcome in tally.0.iter().filter(|it| flags.verbose && it.verdict() != Verdict::Worse) {
        println!("{outcome}");
    }
    println!("{tally}");
    ensure!(tally.seeds(Verdict::Worse).is_empty(), "replaceFirst left a workload worse off");
    Ok(())
}
