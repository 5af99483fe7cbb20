//! The commands and their flags. Each flag is also a `TAINT_EVICTOR_…` environment variable.

mod flags;
mod invocation;
pub mod output;
pub mod progress;
pub mod tables;

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgAction, Args, Parser, Subcommand, ValueEnum, builder::BoolishValueParser, error::ErrorKind,
};

use self::flags::{
    forecasts::FitFlags,
    groups::{ComparisonFlags, DefaultsFlags, ElectionFlags},
};
pub use self::{
    flags::{
        forecasts::{FitRequest, PlanFlags, PlanRequest, Source},
        groups::{ClusterFlags, EngineFlags},
        status::{ControllerFlags, StatusFlags},
    },
    invocation::print_completions,
};
use crate::{
    cli::output::{Output, WideOutput},
    process::{
        certificate::CertificateFiles,
        durations::{self, Timeout},
        listen::ListenAddress,
        logging::{Format, Verbosity},
    },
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
    #[arg(global = true, help_heading = "Log", default_value = "info", ignore_case = true)]
    pub log_level: Verbosity,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run the controller: remove each pod when its toleration of a taint runs out
    Run(Box<RunFlags>),
    /// Show what is still to leave the tainted nodes, why and when, or wait until it has
    Status(Box<StatusFlags>),
    /// Watch the built-in controller, and report where this one would differ. Writes nothing
    Compare(Box<CompareFlags>),
    /// Show which pods a taint or a node's failure would remove, when, and where they would land
    Plan(Box<PlanFlags>),
    /// Show where the pods of some manifests could run
    Fit(Box<FitFlags>),
    /// Work with a policy file
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Put back every pod that was detached to be replaced first. Stop the controller before
    Reattach(ReattachFlags),
    /// Serve an admission webhook that writes the default tolerations into new pods
    Webhook(WebhookFlags),
    /// Print a completion script for a shell
    #[command(alias = "completion")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Validate a policy file, and warn of rules that can never take effect. Needs no cluster
    Check {
        /// The policy, in YAML or JSON
        file: PathBuf,
    },
}

#[derive(Debug, Args)]
pub struct RunFlags {
    /// Where to serve /metrics, /readyz, /healthz and /status
    #[arg(long, env = "TAINT_EVICTOR_LISTEN", value_name = "ADDR", default_value = ":8080")]
    pub listen: ListenAddress,

    /// Whether to remove pods, or only compare with the built-in controller and serve /report
    #[arg(long, env = "TAINT_EVICTOR_MODE", default_value = "evict")]
    pub mode: Mode,

    /// Serve /report, which names pods, only to 127.0.0.1 and ::1, as /status is
    #[arg(long, env = "TAINT_EVICTOR_CONFINE_REPORT", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
    pub confine_report: bool,

    /// How often the Event of a long countdown or hold is written again, or "never"
    #[arg(long, env = "TAINT_EVICTOR_EVENT_RENEWAL", value_name = "DURATION")]
    #[arg(default_value = "30m", value_parser = flags::values::period, allow_hyphen_values = true)]
    pub event_renewal: Timeout,

    #[command(flatten)]
    pub comparison: ComparisonFlags,

    #[command(flatten)]
    pub cluster: ClusterFlags,

    #[command(flatten)]
    pub engine: EngineFlags,

    #[command(flatten)]
    pub election: ElectionFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    Evict,
    Shadow,
}

#[derive(Debug, Args)]
pub struct CompareFlags {
    /// How long to watch. Ctrl-C ends it sooner, and still prints the report
    #[arg(long, env = "TAINT_EVICTOR_DURATION", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = durations::duration, allow_hyphen_values = true)]
    duration: Duration,

    /// The format of the report
    #[arg(
        long,
        short,
        env = "TAINT_EVICTOR_OUTPUT",
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: WideOutput,

    /// Exit with 3 if there is a difference
    #[arg(long, env = "TAINT_EVICTOR_CHECK", value_parser = BoolishValueParser::new())]
    pub check: bool,

    #[command(flatten)]
    comparison: ComparisonFlags,

    #[command(flatten)]
    pub cluster: ClusterFlags,

    #[command(flatten)]
    pub engine: EngineFlags,
}

#[derive(Debug, Args)]
pub struct ReattachFlags {
    /// Only list the pods
    #[arg(long, env = "TAINT_EVICTOR_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,

    /// First wait, for up to a minute, until the pods with these labels have stopped
    #[arg(long, env = "TAINT_EVICTOR_AFTER", value_name = "SELECTOR")]
    #[arg(value_parser = flags::kubectl::selector_text)]
    pub after: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Debug, Args)]
pub struct WebhookFlags {
    /// Where to serve POST /mutate, over TLS
    #[arg(long, env = "TAINT_EVICTOR_LISTEN", value_name = "ADDR", default_value = ":8443")]
    pub listen: ListenAddress,

    /// The certificate chain, in PEM. It is reloaded when it changes
    #[arg(long, env = "TAINT_EVICTOR_TLS_CERT_FILE", value_name = "FILE")]
    tls_cert_file: PathBuf,

    /// The certificate's private key, in PEM
    #[arg(long, env = "TAINT_EVICTOR_TLS_PRIVATE_KEY_FILE", value_name = "FILE")]
    tls_private_key_file: PathBuf,

    #[command(flatten)]
    pub defaults: DefaultsFlags,
}

/// How to compare.
#[derive(Clone, Copy, Debug)]
pub struct CompareOptions {
    pub duration: Duration,
    pub tolerance: Duration,
    pub output: Output,
    pub wide: bool,
}

impl Cli {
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

impl CompareFlags {
    pub fn options(&self) -> CompareOptions {
        CompareOptions {
            duration: self.duration,
            tolerance: self.comparison.tolerance,
            output: self.output.into(),
            wide: self.output == WideOutput::Wide,
        }
    }
}

impl WebhookFlags {
    pub fn files(&self) -> CertificateFiles {
        CertificateFiles {
            certificate: self.tls_cert_file.clone(),
            key: self.tls_private_key_file.clone(),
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
