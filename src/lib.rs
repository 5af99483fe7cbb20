//! A Kubernetes controller that evicts pods from nodes with `NoExecute` taints.
//!
//! Each layer imports only those after it: `commands`, `cli`, `k8s`, `process`, `domain`.
//! `docs/architecture.md` has the map.
//!
//! **This library is no API.** It exists for the binary and the benchmark, and any release may change it.
#![doc(hidden)]

mod cli;
mod commands;
mod domain;
#[cfg(test)]
mod fixtures;
mod k8s;
mod process;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind;

use crate::{
    cli::{Cli, Command},
    process::{
        logging::{self, Format},
        text,
    },
};

/// What the benchmark needs to drive the engine with no API server.
pub mod benchmark {
    pub use crate::domain::{
        engine::{
            Call, Controls, Engine, Input, Outcome, PodEvent, PodList, Reply, Settings, WatchKind,
        },
        model::{Effect, Moment, Node, Now, Pod, ResourceVersion, Taint, Timestamp, Toleration},
        rules::{Defaults, OnRestart},
    };
}

/// The exit code for a wrong flag. Any other failure gives 1.
const USAGE: u8 = 2;

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let cli = match Cli::of_this_process() {
        Ok(cli) => cli,
        Err(error) if is_help(&error) => error.exit(),
        Err(error) => {
            complain(&cli::usage_error(&error), Format::Text);
            return ExitCode::from(USAGE);
        }
    };
    logging::init(cli.log_format, cli.log_level);
    match execute(cli.command) {
        Ok(code) => code,
        Err(error) => {
            complain(&error.to_string(), cli.log_format);
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    // The work is light, and a thread for each core of a large node would only cost memory.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(commands::dispatch(command));
    // A credential plugin that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}

fn is_help(error: &clap::Error) -> bool {
    !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
}

fn complain(cause: &str, format: Format) {
    let line = text::one_line(cause);
    match format {
        Format::Json => tracing::error!("{line}"),
        // With standard error closed, the exit code is all that is left to say it.
        Format::Text => drop(writeln!(io::stderr(), "error: {line}")),
    }
}
