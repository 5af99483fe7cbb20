//! `taint-evictor run --mode shadow`: a comparison that runs for weeks, and serves its report.

use std::sync::Arc;

use tracing::{debug, info};

use super::{
    comparison::{Comparison, Finding, Keep, Verdict},
    watch_loop::{SharedComparison, WatchLoop},
};
use crate::{
    controller::{
        RunError, RunFlags,
        admin::{Heartbeat, PodsRoute},
        service::Service,
    },
    policy::PolicyFile,
};

const KEPT_DIFFERENCES: usize = 1000;

/// Compares until it is asked to stop.
pub async fn run(flags: &RunFlags, policy: Option<PolicyFile>) -> Result<(), RunError> {
    let (settings, tolerance) = (flags.engine.settings(), flags.comparison.tolerance);
    let keep = Keep::Differences(KEPT_DIFFERENCES);
    let comparison =
        SharedComparison::new(Comparison::new(settings, tolerance, keep, fastrand::u64(..)));
    let reader = comparison.clone();
    let write = Arc::new(move |now| serde_json::to_string_pretty(&reader.lock().report(now)));
    let report = PodsRoute::Report { write, confined: flags.confine_report };
    let Some(Service { api, metrics, clock, heartbeat, mut shutdown, policy }) =
        Service::start(&flags.cluster.target(), &flags.listen, policy, report).await?
    else {
        return Ok(());
    };
    info!("in shadow mode: no pod will be removed");
    metrics.enter_shadow_mode(&Verdict::ALL.map(Verdict::name));
    let mut watch_loop = WatchLoop::start(comparison.clone(), &api, policy, clock);
    loop {
        tokio::select! {
            biased;
            () = shutdown.requested() => break,
            turned = watch_loop.turn() => turned?,
        }
        // Taken first, so that a log that blocks does not hold the lock that `/report` needs.
        let findings: Vec<Finding> =
            std::iter::from_fn(|| comparison.lock().poll_finding()).collect();
        for finding in &findings {
            metrics.verdict(finding.verdict.name());
            log(finding);
        }
        let at = clock.moment();
        let status = comparison.lock().status(at);
        heartbeat.send_replace(Heartbeat { at, status, leader: false });
    }
    info!("stopped");
    Ok(())
}

fn log(finding: &Finding) {
    let (pod, node) = (format!("{}/{}", finding.namespace, finding.name), &finding.node);
    let (verdict, cause) = (finding.verdict.name(), finding.cause.as_deref());
    if finding.verdict.is_difference() {
        info!(pod, node, verdict, cause, "the controllers differ");
    } else {
        debug!(pod, node, verdict, cause, "compared");
    }
}
