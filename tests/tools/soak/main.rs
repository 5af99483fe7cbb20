//! Long runs of the real binary that watch what it costs.

mod churn;
mod footprint;

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use testbed::{cargo::build_controller, control_plane::ControlPlane};

#[derive(Parser)]
enum Command {
    /// Flaps taints and churns pods, and fails unless memory, sockets and metric series stay flat
    Churn {
        #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Measures memory and CPU through a large incident, and the cost of pods that budgets hold
    Footprint {
        #[arg(long, default_value_t = 100)]
        nodes: u32,
        #[arg(long, default_value_t = 100)]
        pods_per_node: u32,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    let command = Command::parse();
    let binary = build_controller("soak")?;
    let plane = ControlPlane::start(&[]).await?;
    let timeout = if matches!(command, Command::Churn { .. }) { "2s" } else { "never" };
    let controller =
        plane.launch_controller(&binary, &["--pdb-timeout", timeout]).await?.ready().await?;
    match command {
        Command::Churn { duration } => churn::run(&plane.client, &controller, duration).await,
        Command::Footprint { nodes, pods_per_node } => {
            footprint::run(&plane.client, &controller, nodes, pods_per_node).await
        }
    }
}
