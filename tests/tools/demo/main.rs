//! Shows taint-evictor at work on a real etcd and kube-apiserver, on loopback.

mod scene;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;
use testbed::{binaries, cargo::build_controller};
use tokio::signal::unix::{SignalKind, signal};

/// Drains one node of a throwaway control plane and taints another, and shows what happens to their pods.
#[derive(Parser)]
struct Flags {
    /// Stay up afterwards, and print a kubeconfig to play with
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    match demo(&Flags::parse()) {
        Ok(code) => code,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn demo(flags: &Flags) -> Result<ExitCode> {
    let binary = build_controller("demo")?;
    binaries::program("kube-apiserver")?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        // Dropping the scene ends its processes and removes its files.
        tokio::select! {
            played = scene::play(&binary, flags.keep) => return played.map(|()| ExitCode::SUCCESS),
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        let _ = writeln!(io::stdout(), "\nStopped. Nothing is left running.");
        Ok(if flags.keep { ExitCode::SUCCESS } else { ExitCode::from(130) })
    })
}
