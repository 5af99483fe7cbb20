//! The commands and their flags. Each flag is also a `TAINT_EVICTOR_…` environment variable.

mod invocation;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand, error::ErrorKind};

use super::policy_check;
use crate::{
    compare::{self, flags::CompareFlags},
    controller::{self, ReattachFlags, RunFlags, RunMode},
    drain::{self, flags::DrainFlags},
    forecast::{
        self, Controller, NodeChoice, RunningClocks,
        flags::{ExplainFlags, FitFlags, PlanFlags},
    },
    process::{
        logging::{Format, Verbosity},
        policy_file,
    },
    status::{self, flags::StatusFlags},
    webhook::{self, flags::WebhookFlags},
};

/// Drains Kubernetes nodes with replacements Ready first where it can, and evicts pods that do not tolerate their node's taints.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// How log lines are written, to standard error
    #[arg(long, env = "TAINT_EVICTOR_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(global = true, help_heading = "Log", default_value = "text")]
    pub log_format: Format,

    /// The least severe lines that are written
    #[arg(long, env = "TAINT_EVICTOR_LOG_LEVEL", value_name = "LEVEL")]
    #[arg(global = true, help_heading = "Log", default_value = "info", ignore_case = true)]
    pub log_level: Verbosity,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the controller: remove each pod when its toleration of a taint runs out
    Run(Box<RunFlags>),
    /// Cordon nodes and empty them, with the replacement Ready first where a Deployment can run two copies. It needs no controller
    Drain(Box<DrainFlags>),
    /// Show what is still to leave the tainted nodes, why and when, or wait until it has
    Status(Box<StatusFlags>),
    /// Watch the built-in controller, and report where this one would differ. Writes nothing
    Compare(Box<CompareFlags>),
    /// Show which pods a taint or a node's failure would remove, when, and where they would land
    Plan(Box<PlanFlags>),
    /// Show where the pods of some manifests could run
    Fit(Box<FitFlags>),
    /// Check a policy, or explain what it gives a pod
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Put back every pod that was detached to be replaced first. Stop the controller first
    Reattach(ReattachFlags),
    /// Serve an admission webhook that writes the default tolerations into new pods
    Webhook(WebhookFlags),
    /// Print a completion script for a shell
    #[command(alias = "completion")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Validate a policy file, and warn of rules that cannot do what they say. Needs no cluster
    Check {
        /// The policy, in YAML or JSON, or Helm values with policy.rules
        file: PathBuf,
    },
    /// Show each setting of a pod under a taint, the rule or flag that gives it, and the rules that lose
    Explain(Box<ExplainFlags>),
}

impl Cli {
    /// `drain` tells of its work in its own way, and logs it only for debugging.
    pub fn verbosity(&self) -> Verbosity {
        let is_quiet =
            matches!(self.command, Command::Drain(_)) && self.log_level != Verbosity::Debug;
        if is_quiet { Verbosity::Error } else { self.log_level }
    }

    /// Checks the flags against one another.
    fn checked(self) -> Result<Self, clap::Error> {
        let checked = match &self.command {
            Command::Run(flags) => flags.election.check(),
            Command::Fit(flags) => flags.check(),
            _ => Ok(()),
        };
        checked.map_err(|cause| clap::Error::raw(ErrorKind::ArgumentConflict, cause))?;
        Ok(self)
    }
}

/// The exit code when `--check` finds something, `--wait` times out, or a drain does not finish.
const CHECK_FAILED: u8 = 3;

pub async fn dispatch(command: Command) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        Command::Run(flags) => {
            let policy = flags.engine.policy.as_deref().map(policy_file::read).transpose()?;
            match flags.mode {
                RunMode::Evict => controller::run(&flags, policy).await?,
                RunMode::Shadow => compare::shadow_mode::run(&flags, policy).await?,
            }
        }
        Command::Drain(flags) if flags.dry_run => plan_drain(&flags).await?,
        Command::Drain(flags) => return Ok(checked(!drain::drain(&flags).await?)),
        Command::Status(flags) => return Ok(checked(status::status(&flags).await?)),
        Command::Compare(flags) => {
            let policy = flags.engine.policy.as_deref().map(policy_file::read).transpose()?;
            let differed = compare::compare(
                &flags.cluster.target(),
                flags.engine.settings(),
                policy,
                flags.options(),
            )
            .await?;
            return Ok(checked(flags.check.is_set() && differed));
        }
        Command::Plan(flags) => {
            let worrying = forecast::plan(&flags).await?;
            return Ok(checked(flags.common.check.is_set() && worrying));
        }
        Command::Fit(flags) => {
            let worrying = forecast::fit(flags.common.source.source(), flags.request()).await?;
            return Ok(checked(flags.common.check.is_set() && worrying));
        }
        Command::Policy(PolicyCommand::Check { file }) => policy_check::check(&file)?,
        Command::Policy(PolicyCommand::Explain(flags)) => forecast::explain(&flags).await?,
        Command::Reattach(flags) => controller::reattach(&flags).await?,
        Command::Completions { shell } => invocation::print_completions(shell)?,
        Command::Webhook(flags) => {
            webhook::serve(&flags.listen, flags.files(), flags.defaults.defaults()).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// It is here so that `drain` itself uses nothing of the forecast.
async fn plan_drain(flags: &DrainFlags) -> Result<(), Box<dyn Error>> {
    let choice = match &flags.selector {
        Some(selector) => NodeChoice::Selected(selector.parsed.clone()),
        None => NodeChoice::Named(flags.nodes.clone()),
    };
    let command = Controller {
        settings: drain::flags::SETTINGS,
        policy: flags.policy()?,
        clocks: RunningClocks::default(),
        scope: Some(flags.scope(&[])),
    };
    Ok(forecast::plan_drain(flags.cluster.target(), &choice, command).await?)
}

fn checked(failed: bool) -> ExitCode {
    if failed { ExitCode::from(CHECK_FAILED) } else { ExitCode::SUCCESS }
}

#[cfg(test)]
mod tests;
