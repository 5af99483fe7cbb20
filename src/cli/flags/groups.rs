//! The groups of flags that commands are made of.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, builder::BoolishValueParser};

use super::{
    as_text::AsText,
    values::{interval_of_rate, node_limit, on_restart, seconds},
};
use crate::{
    engine::{Controls, NodeLimit, OnRestart, Settings},
    k8s::Target,
    model::{
        Defaults, STOCK_SECONDS,
        durations::{Timeout, duration, timeout},
    },
};

pub const CONCURRENT_REMOVALS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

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
    // First, since the fields after it take their values away.
    #[command(flatten)]
    pub(super) as_text: AsText,

    /// Rules for particular taints and pods, which come before the flags. `run` reloads the file when it changes
    #[arg(long, env = "TAINT_EVICTOR_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,

    /// Under a planned taint, how long a PDB may refuse to let a pod go before the pod is deleted, or "never"
    #[arg(long, env = "TAINT_EVICTOR_PDB_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = timeout, allow_hyphen_values = true)]
    pdb_timeout: Timeout,

    /// After start-up or an outage of the API server, how long existing not-ready and unreachable taints remove nothing
    #[arg(long, env = "TAINT_EVICTOR_RECOVERY_GRACE", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = duration, allow_hyphen_values = true)]
    recovery_grace: Duration,

    /// Whether countdowns found at start-up resume from the timestamps in the objects, or begin again
    #[arg(long, env = "TAINT_EVICTOR_ON_RESTART", value_name = "POLICY")]
    #[arg(default_value = "resume", value_parser = on_restart())]
    on_restart: OnRestart,

    /// The most calls in flight for removals
    #[arg(long, env = "TAINT_EVICTOR_MAX_CONCURRENT_REMOVALS", value_name = "N")]
    #[arg(default_value_t = CONCURRENT_REMOVALS, allow_negative_numbers = true)]
    max_concurrent_removals: NonZeroUsize,

    #[command(flatten)]
    defaults: DefaultsFlags,

    #[command(flatten)]
    controls: ControlFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Controls")]
struct ControlFlags {
    /// A taint removes nothing until it is this old
    #[arg(long, env = "TAINT_EVICTOR_TAINT_SETTLE", value_name = "DURATION")]
    #[arg(default_value = "0s", value_parser = duration, allow_hyphen_values = true)]
    taint_settle: Duration,

    /// Remove nothing from a node before the time in its annotation taint-evictor/hold-until
    #[arg(long, env = "TAINT_EVICTOR_ALLOW_HOLDS", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
    allow_holds: bool,

    /// Slow the removals of a workload whose replacements keep landing on the tainted node
    #[arg(long, env = "TAINT_EVICTOR_LOOP_BACKOFF", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true", hide_possible_values = true)]
    loop_backoff: bool,

    /// The brake: remove nothing while more nodes than this have a pod that is due within the hour
    #[arg(long, env = "TAINT_EVICTOR_MAX_AFFECTED_NODES", value_name = "N|P%")]
    #[arg(value_parser = node_limit, allow_hyphen_values = true)]
    max_affected_nodes: Option<NodeLimit>,

    /// Remove no more pods a second than this, which may be a fraction
    #[arg(long = "max-removals-per-second", env = "TAINT_EVICTOR_MAX_REMOVALS_PER_SECOND")]
    #[arg(value_name = "RATE", value_parser = interval_of_rate, allow_hyphen_values = true)]
    removal_interval: Option<Duration>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Comparison")]
pub struct ComparisonFlags {
    /// How far apart the built-in controller and this one may remove a pod and still agree
    #[arg(long, env = "TAINT_EVICTOR_TOLERANCE", value_name = "DURATION")]
    #[arg(default_value = "2s", value_parser = duration, allow_hyphen_values = true)]
    pub tolerance: Duration,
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
    #[arg(long, env = "TAINT_EVICTOR_OVERRIDE_STOCK_DEFAULTS", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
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
            controls: Controls {
                taint_settle: self.controls.taint_settle,
                allow_holds: self.controls.allow_holds,
                loop_backoff: self.controls.loop_backoff,
                max_affected_nodes: self.controls.max_affected_nodes,
                removal_interval: self.controls.removal_interval,
            },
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
