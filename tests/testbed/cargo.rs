//! Runs Cargo on this package from inside a program that Cargo started.

use std::{env, process::Command};

/// `cargo SUBCOMMAND --locked`, for this package.
pub fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([subcommand, "--locked"]);
    // Build scripts watch the variables that the outer Cargo set, and would all run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
