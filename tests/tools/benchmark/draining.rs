//! How soon `taint-evictor drain` begins in a large cluster, and in how much memory.

use std::time::Instant;

use anyhow::Result;
use testbed::{control_plane::ADMIN, controller::isolated, process::Process, wait_until};

use crate::{
    Bench,
    apps::PODS_PER_NODE,
    report::{Samples, Target, figure, heading},
    specimens::node_name,
};

pub async fn run(bench: &Bench) -> Result<()> {
    let (bench, nodes) = (&bench.afresh().await?, bench.scaled(1000));
    heading(&format!(
        "drain, in a cluster of {nodes} nodes and {} untidy pods",
        nodes * PODS_PER_NODE
    ));
    bench.fleet.reset_untidy(nodes, PODS_PER_NODE).await?;
    let mut runs = Vec::new();
    for node in 0..u32::from(bench.repeats) {
        let started = Instant::now();
        let mut drain = start_drain(bench, &node_name(node))?;
        let mut tells = async |words: &str, times: usize| {
            let has_told = async || {
                drain.ensure_running().map(|()| drain.log().matches(words).count() >= times)
            };
            wait_until(words, has_told).await
        };
        tells("shutting down", 1).await?;
        let seconds = started.elapsed().as_secs_f64();
        // No kubelet ends the pods, so it goes on waiting for them.
        tells("shutting down", 5).await?;
        runs.push((seconds, drain.memory_mib("VmHWM")?));
    }
    figure(
        "until it tells of the first eviction, s",
        &Samples::of(&runs, |it| it.0),
        Target::AtMost(2.0),
    );
    figure("peak memory, MiB", &Samples::of(&runs, |it| it.1), Target::AtMost(50.0));
    Ok(())
}

pub fn start_drain(bench: &Bench, node: &str) -> Result<Process> {
    let dir = bench.plane.dir();
    let mut drain = isolated(&bench.binary, dir);
    drain.args(["drain", node, "--force"]).env("KUBECONFIG", bench.plane.kubeconfig(ADMIN)?);
    Process::start(&mut drain, &dir.join(format!("drain-{node}.log")))
}
