//! Runs Cargo on this package from inside a program that Cargo started.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{manifests::project_file, process::run};

/// `cargo SUBCOMMAND --locked`, for this package.
pub fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(project_file("")).args([subcommand, "--locked"]);
    // Build scripts watch the variables that the outer Cargo set, and would all run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Builds the real binary. Naming the calling example too lets Cargo reuse the libraries that it
/// has built.
pub fn build_controller(example: &str) -> Result<PathBuf> {
    let mut build = cargo("build");
    build.args([
        "--bin=taint-evictor",
        &format!("--example={example}"),
        "--message-format=json-render-diagnostics",
    ]);
    build.args((!cfg!(debug_assertions)).then_some("--release"));
    let messages = String::from_utf8(run(build.stderr(Stdio::inherit()))?)?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let artifact = messages.find(|message| {
        message["target"]["name"] == "taint-evictor" && message["executable"].is_string()
    });
    Ok(serde_json::from_value(artifact.context("Cargo built no binary")?["executable"].take())?)
}
