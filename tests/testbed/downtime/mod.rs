//! Checks the promise of `replaceFirst`: no workload is down for longer than without it, and no
//! budget allows more.
//!
//! Each random [`case::Case`] is built twice on one control plane, in two namespaces with nodes of
//! their own. The policy gives `replaceFirst` to one of them. Both are tainted and changed at the
//! same moments, and what became of their pods is compared.

pub mod case;
mod cluster;
pub mod history;
pub mod judge;
mod objects;
mod random;
pub mod record;
pub mod tally;

use std::path::Path;

use anyhow::Result;
use futures::future::try_join_all;

use self::{case::Case, cluster::Cluster, tally::Outcome};
use super::{control_plane::ControlPlane, secs};

/// Cases begin this many seconds apart, so that none waits for the machine.
const STAGGER: f64 = 2.0;

/// One of a thing for each copy of a case.
#[derive(Clone, Debug)]
pub struct Pair<T> {
    /// The copy whose pods are replaced first.
    pub with: T,
    pub without: T,
}

impl<T> Pair<T> {
    pub fn map<'a, U>(&'a self, convert: impl Fn(&'a T) -> U) -> Pair<U> {
        Pair { with: convert(&self.with), without: convert(&self.without) }
    }

    pub fn both(&self) -> [&T; 2] {
        [&self.with, &self.without]
    }
}

/// Runs the cases of these seeds against `binary`, on a control plane that has no controllers yet.
pub async fn run(plane: &ControlPlane, binary: &Path, seeds: &[u64]) -> Result<Vec<Outcome>> {
    let cases: Vec<_> = seeds.iter().copied().map(Case::random).collect();
    let cluster = Cluster::build(plane, binary, &cases).await?;
    let plays = cases.iter().zip(0_u32..).map(async |(case, turn)| {
        tokio::time::sleep(secs(STAGGER) * turn).await;
        cluster.play(case).await
    });
    try_join_all(plays).await
}
