//! A real etcd and API server on loopback, and the means to drive them and the controller.
//!
//! It shares no code with the controller.

pub mod binaries;
pub mod cargo;
pub mod cases;
pub mod client;
pub mod control_plane;
pub mod controller;
pub mod departures;
pub mod differential;
pub mod download;
pub mod downtime;
pub mod endpoints;
pub mod kubelets;
pub mod manifests;
pub mod naive;
pub mod objects;
pub mod outcomes;
pub mod placement;
pub mod pool;
pub mod port_forward;
pub mod process;
pub mod proxy;
pub mod snapshots;
pub mod tools;
pub mod workloads;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long anything is waited for before it counts as never coming.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// Polls until `check` gives a value.
pub async fn wait_for<T>(
    what: &str,
    mut check: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(value) = check().await? {
            return Ok(value);
        }
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    bail!("gave up waiting for {what}")
}

/// Polls until `check` holds.
pub async fn wait_until(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, async || Ok(check().await?.then_some(()))).await
}
