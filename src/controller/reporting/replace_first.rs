//! The log lines and the Events of a pod that is replaced first.

use tracing::{debug, info, warn};

use super::wording::{time, urgent_reason};
use crate::{
    engine::{Answer, Obstacle, Progress, Reason, ReplacementCall, ReplacementNotice, Shortfall},
    k8s::writes::events::EventKind,
    model::Now,
};

/// Logs `notice`, and gives its Event if it has one.
pub fn tell(notice: &ReplacementNotice, now: Now) -> Option<(EventKind, String)> {
    let ReplacementNotice { pod, taint, rules, progress, .. } = notice;
    let (node, workload, rule) = (&*pod.node, pod.workload.as_deref(), rules.joined());
    let taint = taint.as_ref().map(ToString::to_string);
    let (kind, message) = match progress {
        Progress::Requested { until } => {
            let (until, because) = (time(*until, now), taint.as_deref().unwrap_or_default());
            info!(%pod, node, taint, until, rule, workload, "replacement requested");
            let message = format!(
                "Detached from its ReplicaSet because of taint {because}. It keeps serving until its \
                 replacement is available, or until {until}"
            );
            (EventKind::ReplacementRequested, message)
        }
        Progress::Ready { name, node: new_node, .. } => {
            info!(%pod, node, taint, replacement = name, new_node = &**new_node, rule, workload, "replacement ready");
            (
                EventKind::ReplacementReady,
                format!("Its replacement {name} is Ready on node {new_node}"),
            )
        }
        Progress::Skipped(obstacle) => {
            let cause = obstacle.to_string();
            if matches!(obstacle, Obstacle::Denied(_)) {
                warn!(%pod, node, taint, cause, rule, workload, "not replaced first");
            } else {
                info!(%pod, node, taint, cause, rule, workload, "not replaced first");
            }
            (EventKind::ReplacementSkipped, format!("Not replaced first: {cause}"))
        }
        Progress::TimedOut(_) | Progress::CutShort(_) => {
            let cause = why_given_up(progress);
            warn!(%pod, node, taint, cause, rule, workload, "replacement given up");
            (
                EventKind::ReplacementFailed,
                format!("No longer waiting for its replacement: {cause}"),
            )
        }
        Progress::Cancelled(reason) => {
            let cause = why_put_back(reason);
            info!(%pod, node, taint, cause, rule, workload, "pod reattached");
            (EventKind::ReplacementCancelled, format!("Put back into its ReplicaSet: {cause}"))
        }
        Progress::Gone => {
            info!(%pod, node, taint, rule, workload, "a detached pod was removed by someone else");
            return None;
        }
    };
    Some((kind, format!("{message}{rules}")))
}

pub fn log_answer(call: &ReplacementCall, answer: &Answer) {
    let cause = if let Answer::Failed(failure) = answer { Some(&failure.cause) } else { None };
    match (call, cause) {
        (ReplacementCall::Search { .. }, Some(cause)) => {
            warn!(cause, "cannot look for detached pods; will retry");
        }
        (ReplacementCall::ReadWorkload { namespace, replica_set, .. }, Some(cause)) => {
            let replica_set = format!("{namespace}/{}", replica_set.name);
            warn!(replica_set, cause, "cannot read the workload; will retry");
        }
        (ReplacementCall::Pod(pod, _), Some(cause)) if pod.detachment.is_some() => {
            warn!(%pod, cause, "cannot reattach the pod; will retry");
        }
        (ReplacementCall::Pod(pod, _), Some(cause)) => {
            warn!(%pod, cause, "cannot ask for the pod's replacement; will retry");
        }
        (ReplacementCall::Pod(pod, step), None) => debug!(%pod, ?step, "called"),
        (_, None) => {}
    }
}

fn why_given_up(progress: &Progress) -> String {
    let quoted =
        |words: &Option<String>| words.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let lack = match progress {
        Progress::CutShort(Some(why)) => return urgent_reason(*why).to_owned(),
        Progress::CutShort(None) => return "another taint has no replaceFirst".to_owned(),
        Progress::TimedOut(Shortfall::NotCreated(words)) => {
            format!("its ReplicaSet has not made one{}", quoted(words))
        }
        Progress::TimedOut(Shortfall::NotScheduled(name, words)) => {
            format!("{name} has no node{}", quoted(words))
        }
        Progress::TimedOut(Shortfall::NotAvailable(name, node)) => {
            format!("{name} is not available on node {node}")
        }
        Progress::TimedOut(Shortfall::MustLeave(name, node)) => {
            format!("{name} has to leave node {node} too")
        }
        _ => "its ReplicaSet cannot be read, or keeps changing".to_owned(),
    };
    format!("replaceTimeout has passed, and {lack}")
}

fn why_put_back(reason: &Reason) -> String {
    match reason {
        Reason::NotDue => "it no longer has to leave its node".to_owned(),
        Reason::RuleGone => "no rule has it replaced first any more".to_owned(),
        Reason::Delayed(control) => format!("its eviction is delayed by {}", control.setting(None)),
        Reason::ScaledDown => "its Deployment was scaled down".to_owned(),
        Reason::ByAnother => "someone else restored its label".to_owned(),
        Reason::Obstacle(Obstacle::TimedOut) => {
            "replaceTimeout has passed, and it could not be evicted".to_owned()
        }
        Reason::Obstacle(obstacle) => obstacle.to_string(),
    }
}
