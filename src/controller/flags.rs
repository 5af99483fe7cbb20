//! The flags of `run` and `reattach`.

use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum, builder::BoolishValueParser};

use crate::{
    cli::flags::{
        ClusterFlags, ComparisonFlags, EngineFlags, selectors,
        values::{object_name, period},
    },
    engine::election::{ElectionSettings, Timings},
    model::durations::{Timeout, duration},
    process::listen::ListenAddress,
};

#[derive(Debug, Args)]
pub struct RunFlags {
    /// Where to serve /metrics, /readyz, /healthz and /status
    #[arg(long, env = "TAINT_EVICTOR_LISTEN", value_name = "ADDR", default_value = ":8080")]
    pub listen: ListenAddress,

    /// Whether to remove pods, or only compare with the built-in controller and serve /report
    #[arg(long, env = "TAINT_EVICTOR_MODE", default_value = "evict")]
    pub mode: RunMode,

    /// Serve /report, which names pods, only to 127.0.0.1 and ::1, as /status is
    #[arg(long, env = "TAINT_EVICTOR_CONFINE_REPORT", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
    #[expect(clippy::doc_markdown, reason = "it is the help's text")]
    pub confine_report: bool,

    /// How often the Event of a long wait is written again, or "never". Keep it under the API server's --event-ttl
    #[arg(long, env = "TAINT_EVICTOR_EVENT_RENEWAL", value_name = "DURATION")]
    #[arg(default_value = "30m", value_parser = period, allow_hyphen_values = true)]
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
pub enum RunMode {
    Evict,
    Shadow,
}

#[derive(Debug, Args)]
pub struct ReattachFlags {
    /// Only list the pods
    #[arg(long, env = "TAINT_EVICTOR_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,

    /// First wait, for up to a minute, until the pods with these labels have stopped
    #[arg(long, env = "TAINT_EVICTOR_AFTER", value_name = "SELECTOR")]
    #[arg(value_parser = selectors::selector_text)]
    pub after: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Remove pods only while holding a Lease, so that several replicas can run
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT", value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true", hide_possible_values = true)]
    leader_elect: bool,

    /// The Lease's namespace, instead of the pod's own or the kubeconfig context's
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT_RESOURCE_NAMESPACE", value_name = "NAME")]
    #[arg(value_parser = object_name)]
    leader_elect_resource_namespace: Option<String>,

    /// The Lease's name
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT_RESOURCE_NAME", value_name = "NAME")]
    #[arg(default_value = "taint-evictor", value_parser = object_name)]
    leader_elect_resource_name: String,

    /// This replica's pod, by which `status` finds the leader, if that is not the host's name
    #[arg(long, env = "TAINT_EVICTOR_POD_NAME", value_name = "NAME", value_parser = object_name)]
    pod_name: Option<String>,

    /// How long a standby waits for a leader that has stopped renewing
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT_LEASE_DURATION", value_name = "DURATION")]
    #[arg(default_value = "15s", value_parser = duration, allow_hyphen_values = true)]
    leader_elect_lease_duration: Duration,

    /// How long the leader goes on acting without a renewal
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT_RENEW_DEADLINE", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = duration, allow_hyphen_values = true)]
    leader_elect_renew_deadline: Duration,

    /// How often the Lease is renewed, or checked
    #[arg(long, env = "TAINT_EVICTOR_LEADER_ELECT_RETRY_PERIOD", value_name = "DURATION")]
    #[arg(default_value = "2s", value_parser = duration, allow_hyphen_values = true)]
    leader_elect_retry_period: Duration,
}

impl ElectionFlags {
    /// `None` if there is to be no election.
    pub fn settings(&self) -> Option<ElectionSettings> {
        self.leader_elect.then(|| ElectionSettings {
            namespace: self.leader_elect_resource_namespace.clone(),
            name: self.leader_elect_resource_name.clone(),
            pod: self.pod_name.clone(),
            timings: Timings {
                lease_duration: self.leader_elect_lease_duration,
                renew_deadline: self.leader_elect_renew_deadline,
                retry_period: self.leader_elect_retry_period,
            },
        })
    }

    /// Timings in any other order could let two replicas act at once.
    pub fn check(&self) -> Result<(), String> {
        let periods = [
            ("--leader-elect-lease-duration", self.leader_elect_lease_duration),
            ("--leader-elect-renew-deadline", self.leader_elect_renew_deadline),
            ("--leader-elect-retry-period", self.leader_elect_retry_period),
            ("the shortest period", Duration::from_millis(10)),
        ];
        match periods.array_windows().find(|[long, short]| self.leader_elect && long.1 <= short.1) {
            Some([long, short]) => Err(format!(
                "{} ({:?}) must be longer than {} ({:?})",
                long.0, long.1, short.0, short.1
            )),
            None => Ok(()),
        }
    }
}
