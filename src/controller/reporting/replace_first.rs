//! The log lines and the Events of a pod that is replaced first.

use tracing::{debug, info, warn};

use super::wording::{time, urgent_reason};
use crate::{
    engine::{Answer, CutShort, Obstacle, Progress, Reason, ReplacementCall, ReplacementNotice},
    k8s::writes::events::EventKind,
    model::{DeploymentRef, Moment, Now},
};

/// Logs `notice`, and gives its Event if it has one.
pub fn tell(notice: &ReplacementNotice, now: Now) -> Option<(EventKind, String)> {
    let ReplacementNotice { pod, taint, rules, progress, .. } = notice;
    let (node, workload, rule) = (&*pod.node, pod.workload.as_deref(), rules.joined());
    let taint = taint.as_ref().map(ToString::to_string);
    let given_up = |cause: &str| {
        warn!(%pod, node, taint, cause, rule, workload, "replacement given up");
        (EventKind::ReplacementFailed, format!("No longer waiting for its replacement: {cause}"))
    };
    let (kind, message) = match progress {
        Progress::Requested { until } => {
            let end = (*until < Moment::NEVER).then(|| time(*until, now));
            let (until, because) =
                (end.as_deref().unwrap_or("never"), taint.as_deref().unwrap_or_default());
            let or_until = end.as_ref().map(|it| format!(", or until {it}")).unwrap_or_default();
            info!(%pod, node, taint, until, rule, workload, "replacement requested");
            let message = format!(
                "Detached from its ReplicaSet because of taint {because}. It keeps serving until its \
                 replacement is available{or_until}"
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
            if matches!(obstacle, Obstacle::Forbidden(_) | Obstacle::CallsFail(_)) {
                warn!(%pod, node, taint, cause, rule, workload, "not replaced first");
            } else {
                info!(%pod, node, taint, cause, rule, workload, "not replaced first");
            }
            (EventKind::ReplacementSkipped, format!("Not replaced first: {cause}"))
        }
        Progress::TimedOut(lack) => given_up(&format!("replaceTimeout has passed, and {lack}")),
        Progress::CutShort(why) => given_up(why_given_up(*why)),
        Progress::Cancelled(reason) => {
            let cause = why_put_back(reason);
            info!(%pod, node, taint, cause, rule, workload, "pod reattached");
            (EventKind::ReplacementCancelled, format!("Put back into its ReplicaSet: {cause}"))
        }
        Progress::Delayed(cause) => {
            warn!(%pod, node, taint, cause, rule, workload, "replacing first is delayed");
            (
                EventKind::ReplacementDelayed,
                format!("It stays as it is while a call fails: {cause}"),
            )
        }
        Progress::Orphaned => {
            info!(%pod, node, taint, rule, workload, "removing a detached pod whose ReplicaSet has gone");
            let message =
                "Being removed: its ReplicaSet has gone, and its Deployment no longer needs it";
            (EventKind::ReplacementCancelled, message.to_owned())
        }
        Progress::Gone => {
            info!(%pod, node, taint, rule, workload, "a detached pod was removed by someone else");
            return None;
        }
    };
    Some((kind, format!("{message}{rules}")))
}

/// The Deployment of a pod that has just been detached, and why that reports a pod unavailable.
pub fn tell_deployment(notice: &ReplacementNotice) -> Option<(DeploymentRef, String)> {
    let ReplacementNotice { pod, taint, progress, .. } = notice;
    let marks =
        pod.detachment.as_ref().filter(|_| matches!(progress, Progress::Requested { .. }))?;
    let message = format!(
        "Replacing pod {} before it leaves node {} because of taint {}. It keeps serving, but is not \
         counted here, so a pod shows as unavailable until the replacement is Ready",
        pod.name,
        pod.node,
        taint.as_ref()?,
    );
    Some((marks.deployment.clone()?, message))
}

pub fn log_answer(call: &ReplacementCall, answer: &Answer) {
    match (call, answer.cause()) {
        (ReplacementCall::Search { .. }, Some(cause)) => {
            warn!(cause, "cannot look for detached pods; will retry");
        }
        (ReplacementCall::ReadWorkload(call), Some(cause)) => {
            let (namespace, workload) = (&call.workload.namespace, &*call.workload.name);
            let replica_set =
                call.replica_sets.first().map(|it| format!("{namespace}/{}", it.name));
            warn!(replica_set, workload, cause, "cannot read the workload; will retry");
        }
        (ReplacementCall::Pod(pod, _), Some(cause)) if pod.is_orphaned() => {
            warn!(%pod, cause, "cannot remove the pod; will retry");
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

fn why_given_up(why: CutShort) -> &'static str {
    match why {
        CutShort::Urgent(why) => urgent_reason(why),
        CutShort::Overtaken => "another taint has no replaceFirst",
        CutShort::InRolloutsWay => "a rollout cannot make a new pod while it is there",
        CutShort::Finished => "it has finished",
    }
}

fn why_put_back(reason: &Reason) -> String {
    match reason {
        Reason::NotDue => "it no longer has to leave its node".to_owned(),
        Reason::RuleGone => "no rule has it replaced first any more".to_owned(),
        Reason::Delayed(control) => format!("its eviction is delayed by {}", control.setting(None)),
        Reason::NoReplacement => {
            "no replacement was created, and its ReplicaSet tries again at once only when it loses a pod".to_owned()
        }
        Reason::ByAnother => "someone else restored its label".to_owned(),
        Reason::Obstacle(Obstacle::TimedOut) => {
            "replaceTimeout has passed, and it could not be evicted".to_owned()
        }
        Reason::Obstacle(obstacle) => obstacle.to_string(),
    }
}
