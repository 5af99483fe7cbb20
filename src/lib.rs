//! A Kubernetes controller that evicts pods from nodes with `NoExecute` taints.
//!
//! The decisions are in [`engine`] and [`rules`], which do no I/O. [`run`] is the loop that feeds
//! them from [`cluster`] and carries out what they say. `docs/architecture.md` has the map.
//!
//! **This library is no API.** It exists for the binary and the benchmark, and any release may change it.
#![doc(hidden)]

mod admin;
mod cli;
mod clock;
mod cluster;
mod compare;
mod election;
mod engine;
mod fit;
#[cfg(test)]
mod fixtures;
mod forecast;
mod input;
mod listen;
mod logging;
mod metrics;
mod model;
mod objects;
mod output;
mod placement;
mod plan;
mod progress;
mod rules;
mod run;
mod shadow;
mod shutdown;
#[cfg(test)]
mod simulation;
mod snapshot;
mod text;
mod webhook;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind;

use crate::{
    cli::{Cli, Command, Mode},
    logging::Format,
};

/// What the benchmark needs to drive the engine with no API server.
pub mod benchmark {
    pub use crate::{
        engine::{
            Call, Controls, Engine, Feed, Input, Outcome, PodEvent, PodList, Reply, Settings,
        },
        model::{Effect, Moment, Node, Now, Pod, Stamp, Taint, Toleration, Version},
        rules::{Defaults, OnRestart},
    };
}

/// The exit code for a wrong flag. Any other failure gives 1.
const USAGE: u8 = 2;
/// The exit code when `--check` finds something.
const CHECK_FAILED: u8 = 3;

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
    let result = runtime.block_on(dispatch(command));
    // A credential plugin that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}

async fn dispatch(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        Command::Run(flags) => {
            let (target, settings) = (flags.cluster.target(), flags.engine.settings());
            match flags.mode {
                Mode::Evict => {
                    run::run(&target, &flags.listen, settings, flags.election.settings()).await?;
                }
                Mode::Shadow => {
                    compare::shadow_mode::run(
                        &target,
                        &flags.listen,
                        settings,
                        flags.comparison.tolerance,
                    )
                    .await?;
                }
            }
        }
        Command::Compare(flags) => {
            let differed =
                compare::compare(&flags.cluster.target(), flags.engine.settings(), flags.options())
                    .await?;
            return Ok(checked(flags.check && differed));
        }
        Command::Plan(flags) => {
            let worrying = forecast::plan(flags.common.source(), flags.request()).await?;
            return Ok(checked(flags.common.check && worrying));
        }
        Command::Fit(flags) => {
            let worrying = forecast::fit(flags.common.source(), flags.request()).await?;
            return Ok(checked(flags.common.check && worrying));
        }
        Command::Completions { shell } => cli::print_completions(shell)?,
        Command::Webhook(flags) => {
            webhook::serve(&flags.listen, flags.files(), flags.defaults.defaults()).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn checked(failed: bool) -> ExitCode {
    if failed { ExitCode::from(CHECK_FAILED) } else { ExitCode::SUCCESS }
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
