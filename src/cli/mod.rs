//! The commands and their flags. Each flag is also a `TAINT_EVICTOR_…` environment variable.

mod groups;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, error::ErrorKind};

use self::groups::{ClusterFlags, DefaultsFlags, ElectionFlags, EngineFlags};
use crate::{
    listen::ListenAddress,
    logging::{Format, Verbosity},
    webhook::CertificateFiles,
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
    Run(Box<RunFlags>),
    /// Serve an admission webhook that writes the default tolerations into new pods
    Webhook(WebhookFlags),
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

    #[command(flatten)]
    pub election: ElectionFlags,
}

#[derive(Debug, Args)]
pub struct WebhookFlags {
    /// Where to serve POST /mutate, over TLS
    #[arg(
        long,
        env = "TAINT_EVICTOR_LISTEN",
        value_name = "ADDR",
        default_value = ":8443"
    )]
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

impl Cli {
    /// Checks the flags against one another.
    pub fn checked(self) -> Result<Self, clap::Error> {
        if let Command::Run(flags) = &self.command {
            flags
                .election
                .check()
                .map_err(|cause| clap::Error::raw(ErrorKind::ArgumentConflict, cause))?;
        }
        Ok(self)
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
