//! The Prometheus metrics. No label holds the name of a pod or a node.

mod removal_counts;
mod replacements;

use std::{
    net::IpAddr,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry, TextEncoder, core::Collector,
};
use tokio::sync::watch;

use self::{removal_counts::RemovalCounts, replacements::ReplacementMetrics};
use crate::{
    engine::{BrakeState, Control, Method, Progress, Status},
    k8s::PolicyHealth,
    model::{Moment, Taint},
    process::logging,
    status::report::{COUNTING_DOWN, DUE, HELD},
};

/// The buckets of the built-in controller's histogram.
const DELETION_BUCKETS: [f64; 12] =
    [0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 120.0, 180.0, 240.0];

/// Why an Event was not written.
#[derive(Clone, Copy, Debug)]
pub enum Dropped {
    QueueFull,
    WriteFailed,
}

impl Dropped {
    fn label(self) -> &'static str {
        match self {
            Self::QueueFull => "queue_full",
            Self::WriteFailed => "write_failed",
        }
    }
}

/// Every metric that the controller serves.
pub struct Metrics {
    registry: Registry,
    deletions: IntCounter,
    deletion_duration: Histogram,
    pods: IntGaugeVec,
    oldest_overdue: GaugeVec,
    removals: Mutex<RemovalCounts>,
    replacements: ReplacementMetrics,
    dead_node_pods: IntGauge,
    dead_node_overdue: Gauge,
    stuck_terminating: IntGauge,
    shadow_mode: IntGauge,
    log_lines_dropped: IntCounter,
    denied: IntCounter,
    api_calls: IntCounterVec,
    events_dropped: IntCounterVec,
    tainted_nodes: IntGauge,
    in_sync: IntGauge,
    leader: IntGauge,
    brake: IntGauge,
    verdicts: IntCounterVec,
    policy_rules: IntGauge,
    policy_valid: IntGauge,
    policy_missing_right: IntGauge,
    policy: OnceLock<watch::Receiver<PolicyHealth>>,
}

impl Metrics {
    /// Registers the metrics. This fails only if two of them clash.
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        register_process_metrics(&registry)?;
        let gauge = |name, help| add(&registry, IntGauge::with_opts(own(name, help)));
        let counters =
            |name, labels, help| add(&registry, IntCounterVec::new(own(name, help), labels));
        let deletions = IntCounter::new(
            "taint_eviction_controller_pod_deletions_total",
            "Pods removed because of a NoExecute taint.",
        );
        let duration = HistogramOpts::new(
            "taint_eviction_controller_pod_deletion_duration_seconds",
            "Time from when a pod was due to its removal.",
        );
        let pods = own("pods", "Pods that are to leave.");
        let overdue = own("oldest_overdue_seconds", "How long the earliest pod has been due.");
        let denied = own("removals_denied_total", "Attempts at a removal that a rule forbade.");
        let stranded =
            own("dead_node_overdue_seconds", "The longest that a pod has been due on a dead node.");
        let unlogged =
            own("log_lines_dropped_total", "Log lines that standard error did not take in time.");
        let metrics = Self {
            deletions: add(&registry, deletions)?,
            deletion_duration: add(
                &registry,
                Histogram::with_opts(duration.buckets(DELETION_BUCKETS.into())),
            )?,
            pods: add(&registry, IntGaugeVec::new(pods, &["state"]))?,
            oldest_overdue: add(&registry, GaugeVec::new(overdue, &["state"]))?,
            denied: add(&registry, IntCounter::with_opts(denied))?,
            removals: Mutex::new(RemovalCounts::new(counters(
                "removals_total",
                &["taint", "method"],
                "Pods removed.",
            )?)),
            replacements: ReplacementMetrics::new(&registry)?,
            dead_node_pods: gauge(
                "dead_node_pods",
                "Pods that are due under a dead node's taint.",
            )?,
            dead_node_overdue: add(&registry, Gauge::with_opts(stranded))?,
            stuck_terminating: gauge("stuck_terminating_pods", "Terminating pods on dead nodes.")?,
            shadow_mode: gauge(
                "shadow_mode",
                "1 if this process only compares, and removes nothing.",
            )?,
            log_lines_dropped: add(&registry, IntCounter::with_opts(unlogged))?,
            api_calls: counters(
                "api_calls_total",
                &["verb", "resource", "outcome"],
                "Calls to the API server.",
            )?,
            events_dropped: counters("events_dropped_total", &["reason"], "Events not written.")?,
            verdicts: counters("shadow_verdicts_total", &["verdict"], "Pods compared.")?,
            tainted_nodes: gauge("tainted_nodes", "Nodes that have a NoExecute taint.")?,
            in_sync: gauge("in_sync", "1 while the view of the cluster is up to date.")?,
            leader: gauge("leader", "1 while this replica is the one that removes pods.")?,
            brake: gauge("brake_engaged", "1 while --max-affected-nodes is exceeded.")?,
            policy_rules: gauge("policy_rules", "The policy file's rules that are in force.")?,
            policy_valid: gauge(
                "policy_valid",
                "0 while the policy file cannot be put in force as it is.",
            )?,
            policy_missing_right: gauge(
                "policy_missing_right",
                "1 while a rule needs an RBAC permission that is missing.",
            )?,
            policy: OnceLock::new(),
            registry,
        };
        for reason in [Dropped::QueueFull, Dropped::WriteFailed] {
            metrics.events_dropped.with_label_values(&[reason.label()]);
        }
        Ok(metrics)
    }

    /// Counts a pod that was removed `late` after its deadline.
    pub fn removed(&self, taint: &Taint, method: &Method, late: Duration) {
        self.removals().count(taint, method);
        self.deletion_duration.observe(late.as_secs_f64());
        self.deletions.inc();
    }

    pub fn replacement_ended(&self, outcome: &Progress) {
        self.replacements.count(outcome);
    }

    /// Pods are going to be removed for `taint`.
    pub fn expect_removals(&self, taint: &Taint) {
        self.removals().expect(taint);
    }

    /// Starts each verdict at zero, so that the first of its kind shows as an increase.
    pub fn enter_shadow_mode(&self, verdicts: &[&str]) {
        self.shadow_mode.set(1);
        for verdict in verdicts {
            self.verdicts.with_label_values(&[verdict]);
        }
    }

    pub fn follow_policy(&self, health: watch::Receiver<PolicyHealth>) {
        self.policy.get_or_init(|| health);
    }

    pub fn verdict(&self, verdict: &str) {
        self.verdicts.with_label_values(&[verdict]).inc();
    }

    pub fn removal_denied(&self) {
        self.denied.inc();
    }

    pub fn api_call(&self, verb: &str, resource: &str, outcome: &str) {
        self.api_calls.with_label_values(&[verb, resource, outcome]).inc();
    }

    pub fn event_dropped(&self, reason: Dropped) {
        self.events_dropped.with_label_values(&[reason.label()]).inc();
    }

    /// The text for a scrape, with the gauges set from `status`. `scraper` is the address of a
    /// Prometheus that asks.
    pub fn render(
        &self,
        status: &Status,
        leader: bool,
        scraper: Option<IpAddr>,
        now: Moment,
    ) -> prometheus::Result<String> {
        let count = |n: usize| i64::try_from(n).unwrap_or(i64::MAX);
        self.leader.set(leader.into());
        self.in_sync.set(status.in_sync.into());
        self.tainted_nodes.set(count(status.tainted_nodes));
        self.pods.with_label_values(&[COUNTING_DOWN]).set(count(status.counting_down));
        self.brake.set((status.brake == BrakeState::Engaged).into());
        let delayed = Control::ALL.map(Control::state).into_iter().zip(status.delayed);
        for (state, overdue) in [(DUE, status.due), (HELD, status.held)].into_iter().chain(delayed)
        {
            let age = overdue.oldest.map(|at| now.since(at)).unwrap_or_default();
            self.pods.with_label_values(&[state]).set(count(overdue.pods));
            self.oldest_overdue.with_label_values(&[state]).set(age.as_secs_f64());
        }
        let policy = self.policy.get().map(|it| *it.borrow()).unwrap_or_default();
        self.policy_rules.set(count(policy.rules));
        self.policy_valid.set((!policy.bad_file && !policy.missing_right).into());
        self.policy_missing_right.set((policy.missing_right || policy.cannot_replace).into());
        self.replacements.set(status.detached, now);
        let stranded = status.on_dead_nodes;
        self.dead_node_pods.set(count(stranded.pods));
        self.dead_node_overdue.set(stranded.oldest.map_or(0.0, |at| now.since(at).as_secs_f64()));
        self.stuck_terminating.set(count(status.stuck_terminating));
        self.log_lines_dropped
            .inc_by((logging::dropped_lines() as u64).saturating_sub(self.log_lines_dropped.get()));
        let mut families = self.registry.gather();
        if let Some(scraper) = scraper {
            self.removals().start_at_zero(scraper, &mut families);
        }
        TextEncoder::new().encode_to_string(&families)
    }

    fn removals(&self) -> MutexGuard<'_, RemovalCounts> {
        self.removals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn register_process_metrics(registry: &Registry) -> prometheus::Result<()> {
    let info = own("build_info", "Always 1. The label gives the version.");
    let info = info.const_label("version", env!("CARGO_PKG_VERSION"));
    add(registry, IntGauge::with_opts(info))?.set(1);
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    Ok(())
}

fn own(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("taint_evictor")
}

fn add<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
