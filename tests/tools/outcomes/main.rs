//! The long test of `plan` against the real controllers. `docs/guarantees.md` has its results.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{cargo::build_controller, outcomes::Tally};

/// So many share a control plane.
const BATCH: usize = 20;

/// Plans the loss of a node in random clusters, loses it, and compares what happens.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 200)]
    clusters: u64,
    /// The seed of the first cluster. To replay one, give its seed and `--clusters 1`
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Tests this taint-evictor, instead of building one
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let binary =
        flags.binary.map_or_else(|| build_controller("outcomes"), |it| Ok(it.canonicalize()?))?;
    let (mut tally, end) = (Tally::default(), flags.seed + flags.clusters);
    for first in (flags.seed..end).step_by(BATCH) {
        tally.batch(&binary, first..end.min(first + BATCH as u64)).await?;
        eprintln!("{} clusters: {} misses so far", tally.clusters, tally.misses.len());
    }
    println!("{tally}");
    ensure!(tally.is_sound(), "what happened is not what was planned");
    Ok(())
}
