//! One module for each command. They wire the other layers together, and decide nothing.

mod compare;
mod forecast;
mod policy;
mod reattach;
mod run;
mod service;
mod status;
mod webhook;

use std::{error::Error, process::ExitCode};

use crate::{
    cli::{self, Command, Mode, PolicyCommand},
    k8s::PolicyFile,
};

/// The exit code when `--check` finds something, or `--wait` times out.
const CHECK_FAILED: u8 = 3;

pub async fn dispatch(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        Command::Run(flags) => {
            let policy = flags.engine.policy.as_deref().map(PolicyFile::read).transpose()?;
            match flags.mode {
                Mode::Evict => run::run(&flags, policy).await?,
                Mode::Shadow => compare::shadow_mode::run(&flags, policy).await?,
            }
        }
        Command::Status(flags) => return Ok(checked(status::status(&flags).await?)),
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
            let worrying = forecast::plan(&flags).await?;
            return Ok(checked(flags.common.check && worrying));
        }
        Command::Fit(flags) => {
            let worrying = forecast::fit(flags.common.source(), flags.request()).await?;
            return Ok(checked(flags.common.check && worrying));
        }
        Command::Policy(PolicyCommand::Check { file }) => policy::check(&file)?,
        Command::Reattach(flags) => reattach::reattach(&flags).await?,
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
