//! A Kubernetes controller that evicts pods from nodes with `NoExecute` taints.
//!
//! Each folder is one feature, and `docs/architecture.md` has the map. Only `k8s::writes` can change a cluster.
//!
//! **This library is no API.** It exists for the binary and the benchmark, and any release may change it.
#![doc(hidden)]

mod cli;
mod compare;
mod controller;
mod drain;
mod engine;
#[cfg(test)]
mod fixtures;
mod forecast;
mod k8s;
mod model;
mod policy;
mod process;
mod status;
mod webhook;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind;
use tokio::runtime::Builder;

use crate::{
    cli::{
        dispatch::{Cli, Command, dispatch},
        flags::usage_error,
    },
    model::text,
    process::logging::{self, Format},
};

/// What the benchmark needs to drive the engine with no API server.
pub mod benchmark {
    pub use crate::{
        engine::{
            Answer, Call, Controls, Engine, Input, OnRestart, Outcome, PodEvent, PodList, Reply,
            Role, Settings, WatchKind,
        },
        model::{
            Defaults, Effect, Labels, Moment, Node, Now, Pod, ResourceVersion, Taint, Timestamp,
            Toleration,
        },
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
            complain(&text::one_line(&usage_error(&error)));
            return ExitCode::from(USAGE);
        }
    };
    let log = logging::init(cli.log_format, cli.verbosity());
    let cause = match execute(cli.command) {
        Ok(code) => return code,
        Err(error) => text::one_line(&error.to_string()),
    };
    if cli.log_format == Format::Json {
        tracing::error!("{cause}");
    } else {
        // The lines that led up to it come first.
        drop(log);
        complain(&cause);
    }
    ExitCode::FAILURE
}

fn execute(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    let runtime = runtime_for(&command).enable_all().build()?;
    let result = runtime.block_on(dispatch(command));
    // A credential plugin that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}

/// The allocator keeps a heap for each thread, as large as that thread's busiest moment. The controller's
/// work is light, so it has one thread, on which its pods fill the room that its lists have left.
fn runtime_for(command: &Command) -> Builder {
    if matches!(command, Command::Run(_) | Command::Drain(_)) {
        return Builder::new_current_thread();
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2);
    builder
}

fn is_help(error: &clap::Error) -> bool {
    !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
}

fn complain(line: &str) {
    // With standard error closed, the exit code is all that is left to say it.
    let _ = writeln!(io::stderr(), "error: {line}");
}
