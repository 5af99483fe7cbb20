//! The long differential test against kube-scheduler. `docs/guarantees.md` has its results.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{
    cargo::build_controller,
    placement::{PODS_PER_CLUSTER, Trial},
};

/// Asks `fit` and the real kube-scheduler about random pods in random clusters.
#[derive(Parser)]
struct Flags {
    /// Each cluster gets 100 of them
    #[arg(long, default_value_t = 5000)]
    pods: u64,
    /// The seed of the first cluster. To replay one, give its seed and `--pods 100`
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
        flags.binary.map_or_else(|| build_controller("placement"), |it| Ok(it.canonicalize()?))?;
    let mut trial = Trial::start(&binary).await?;
    for seed in flags.seed..flags.seed + flags.pods.div_ceil(PODS_PER_CLUSTER) {
        trial.cluster(seed).await?;
        eprintln!("Cluster {seed}: {} disagreements so far", trial.tally.disagreements.len());
    }
    println!("{}", trial.tally);
    ensure!(trial.tally.disagreements.is_empty(), "fit and the scheduler disagree");
    Ok(())
}
