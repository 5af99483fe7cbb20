//! One module for each command. They wire the other layers together, and decide nothing.

mod compare;
mod forecast;
mod policy;
mod reattach;
mod run;
mod service;
mod webhook;

use std::{error::Error, process::ExitCode};

use crate::{
    cli::{self, Command, Mode, PolicyCommand},
    k8s::PolicyFile,
};

/// The exit code when `--check` finds something.
const CHECK_FAILED: u8 = 3;

pub async fn dispatch(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        Command::Run(flags) => {
            let (target, settings) = (flags.cluster.target(), flags.engine.settings());
            let policy = flags.engine.policy.as_deref().map(PolicyFile::read).transpose()?;
            match flags.mode {
                Mode::Evict => {
                    run::run(&target, &flags.listen, settings, policy, flags.election.settings())
                        .await?;
                }
                Mode::Shadow => {
                    compare::shadow_mode::run(
                        &target,
                        &flags.listen,
                        settings,
                        policy,
                        flags.comparison.tolerance,
                    )
                    .await?;
                }
            }
        }
        Command::Compare(flags) => {
            let policy = flags.engine.policy.as_deref().map(PolicyFile::read).transpose()?;
            let differed = compare::compare(
                &flags.cluster.target(),
                flags.engine.settings(),
                policy,
                flags.options(),
            )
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
        Command::Policy(PolicyCommand::Check { file }) => policy::check(&file)?,
        Command::Reattach(flags) => {
            reattach::reattach(&flags.cluster.target(), flags.dry_run).await?;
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
