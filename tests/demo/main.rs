//! Shows taint-evictor at work on a real etcd and kube-apiserver, on loopback.

mod scene;
#[path = "../testbed/mod.rs"]
mod testbed;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::{ExitCode, Stdio},
};

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::testbed::{binaries, cargo::cargo, process::run};

/// Taints a node of a throwaway control plane, and shows what happens to its pods.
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
    let binary = build_controller()?;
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
        Ok(if flags.keep {
            ExitCode::SUCCESS
        } else {
            ExitCode::from(130)
        })
    })
}

/// Builds the real binary. Naming the example too lets Cargo reuse the libraries that it has built.
fn build_controller() -> Result<PathBuf> {
    let mut build = cargo("build");
    build.args([
        "--bin=taint-evictor",
        "--example=demo",
        "--message-format=json-render-diagnostics",
    ]);
    build.args((!cfg!(debug_assertions)).then_some("--release"));
    let messages = String::from_utf8(run(build.stderr(Stdio::inherit()))?)?;
    let mut messages = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let artifact = messages.find(|message| {
        message["target"]["name"] == "taint-evictor" && message["executable"].is_string()
    });
    Ok(serde_json::from_value(
        artifact.context("Cargo built no binary")?["executable"].take(),
    )?)
}
