//! The commands and their flags. Each flag is also a `TAINT_EVICTOR_…` environment variable.

mod values;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, Parser, Subcommand, builder::BoolishValueParser};

use self::values::{Timeout, duration, on_restart, seconds, timeout};
use crate::{
    cluster::Target,
    engine::Settings,
    listen::ListenAddress,
    logging::{Format, Verbosity},
    rules::{Defaults, OnRestart, STOCK_SECONDS},
};

/// Evicts pods from Kubernetes nodes that have taints they do not tolerate.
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
    #[arg(
        global = true,
        help_heading = "Log",
        default_value = "info",
        ignore_case = true
    )]
    pub log_level: Verbosity,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the controller: remove each pod when its toleration of a taint runs out
    Run(RunFlags),
}

#[derive(Debug, Args)]
pub struct RunFlags {
    /// Where to serve /metrics, /readyz and /healthz
    #[arg(
        long,
        env = "TAINT_EVICTOR_LISTEN",
        value_name = "ADDR",
        default_value = ":8080"
    )]
    pub listen: ListenAddress,

    #[command(flatten)]
    pub cluster: ClusterFlags,

    #[command(flatten)]
    pub engine: EngineFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig to use, instead of KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, env = "TAINT_EVICTOR_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use, instead of the current one
    #[arg(long, env = "TAINT_EVICTOR_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Removal")]
pub struct EngineFlags {
    /// How long a budget may hold a due pod before it is deleted, or "never"
    #[arg(long, env = "TAINT_EVICTOR_PDB_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = timeout, allow_hyphen_values = true)]
    pdb_timeout: Timeout,

    /// How long nodes get to report in, after start-up or an outage of the API server
    #[arg(long, env = "TAINT_EVICTOR_RECOVERY_GRACE", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = duration, allow_hyphen_values = true)]
    recovery_grace: Duration,

    /// Whether countdowns found at start-up resume from the recorded times, or begin again
    #[arg(long, env = "TAINT_EVICTOR_ON_RESTART", value_name = "POLICY")]
    #[arg(default_value = "resume", value_parser = on_restart())]
    on_restart: OnRestart,

    /// The most calls in flight for removals
    #[arg(long, env = "TAINT_EVICTOR_MAX_CONCURRENT_REMOVALS", value_name = "N")]
    #[arg(default_value = "32", allow_negative_numbers = true)]
    max_concurrent_removals: NonZeroUsize,

    #[command(flatten)]
    defaults: DefaultsFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Default tolerations")]
pub struct DefaultsFlags {
    /// How long a pod with no toleration for it stays on a not-ready node
    #[arg(
        long,
        env = "TAINT_EVICTOR_DEFAULT_NOT_READY_TOLERATION_SECONDS",
        value_name = "SECONDS"
    )]
    #[arg(default_value_t = STOCK_SECONDS, value_parser = seconds, allow_negative_numbers = true)]
    default_not_ready_toleration_seconds: i64,

    /// How long a pod with no toleration for it stays on an unreachable node
    #[arg(
        long,
        env = "TAINT_EVICTOR_DEFAULT_UNREACHABLE_TOLERATION_SECONDS",
        value_name = "SECONDS"
    )]
    #[arg(default_value_t = STOCK_SECONDS, value_parser = seconds, allow_negative_numbers = true)]
    default_unreachable_toleration_seconds: i64,

    /// Apply those two values also to the 300 s tolerations that the API server adds
    #[arg(
        long,
        env = "TAINT_EVICTOR_OVERRIDE_STOCK_DEFAULTS",
        value_name = "BOOL"
    )]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_possible_values = true
    )]
    override_stock_defaults: bool,
}

impl ClusterFlags {
    pub fn target(&self) -> Target {
        Target {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone().filter(|name| !name.is_empty()),
        }
    }
}

impl EngineFlags {
    pub fn settings(&self) -> Settings {
        Settings {
            defaults: self.defaults.defaults(),
            on_restart: self.on_restart,
            recovery_grace: self.recovery_grace,
            pdb_timeout: self.pdb_timeout.0,
            max_concurrent_removals: self.max_concurrent_removals,
        }
    }
}

impl DefaultsFlags {
    pub fn defaults(&self) -> Defaults {
        Defaults {
            not_ready_seconds: self.default_not_ready_toleration_seconds,
            unreachable_seconds: self.default_unreachable_toleration_seconds,
            override_stock: self.override_stock_defaults,
        }
    }
}

/// The cause of a usage error, without the usage text that follows it.
pub fn usage_error(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let wanted = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let parts: Vec<&str> = text.split("\n\n").map(str::trim).filter(wanted).collect();
    parts.join("; ").trim_start_matches("error: ").to_owned()
}

#[cfg(test)]
mod tests;
