//! The sentences that people read in Events.

use chrono::{Datelike, SecondsFormat};

use crate::{
    engine::{
        Control, DeleteReason, Method, NodeNoticeKind, NoticeKind, PodNotice, Refusal, UrgentReason,
    },
    model::{
        Moment, Now,
        text::{counted, one_line},
        tolerations::ends_daemon,
    },
    policy::{PodSettings, Setting},
};

/// The message of the Event for `notice`.
pub fn event_message(notice: &PodNotice, now: Now) -> String {
    format!("{}{}", sentence(notice, now), notice.rules())
}

fn sentence(notice: &PodNotice, now: Now) -> String {
    let (node, taint, pod_settings) =
        (&notice.pod.node, &notice.due_time.taint, notice.pod_settings.as_deref());
    match &notice.kind {
        NoticeKind::Ignored | NoticeKind::Delayed(_) | NoticeKind::Held { .. }
            if notice.pod.is_daemon() && ends_daemon(&notice.pod.tolerations, taint) =>
        {
            format!(
                "Does not tolerate taint {taint} on node {node}, so the DaemonSet controller deletes it, \
                 although taint-evictor would keep it"
            )
        }
        NoticeKind::Scheduled => format!(
            "Will be evicted at {} unless taint {taint} is removed from node {node}",
            time(notice.due_time.at, now)
        ),
        NoticeKind::Cancelled => {
            format!("Eviction cancelled: taint {taint} is gone from node {node}, or now tolerated")
        }
        NoticeKind::UnknownToleration => format!(
            "Not evicted for taint {taint} on node {node}: a toleration that might apply to it is \
             of a form that this version of taint-evictor does not know"
        ),
        NoticeKind::Ignored => {
            format!("Not evicted for taint {taint} on node {node}, which is ignored")
        }
        NoticeKind::Held { by: by @ Refusal::OptOut(_), until: Some(until) } => {
            format!("Eviction for taint {taint} is held by {by} until {}", time(*until, now))
        }
        NoticeKind::Held { by, until: Some(until) }
            if pod_settings.is_some_and(|it| !it.delete_spacing.is_zero()) =>
        {
            format!(
                "Eviction for taint {taint} is held by {by} until {}, when its pods begin to be deleted one at a time",
                time(*until, now)
            )
        }
        NoticeKind::Held { by, until: Some(until) } => format!(
            "Eviction for taint {taint} is held by {by} until {}, when the pod will be deleted",
            time(*until, now)
        ),
        NoticeKind::Held { by, until: None } => {
            format!(
                "Eviction for taint {taint} is held by {by} until that allows it, with no time-out"
            )
        }
        NoticeKind::Delayed(delay) => {
            let until =
                delay.until.map(|at| format!(" until {}", time(at, now))).unwrap_or_default();
            if delay.control != Control::LoopBackoff {
                return format!(
                    "Eviction for taint {taint} is delayed by {}{until}",
                    delay.control.setting(pod_settings)
                );
            }
            format!(
                "Pods of {} keep landing on node {node} and being evicted for taint {taint}, so this \
                 one waits{until}. To end the loop, give the node a NoSchedule taint that they do \
                 not tolerate, or take nodeName out of their template",
                notice.pod.workload.as_deref().unwrap_or_default()
            )
        }
        NoticeKind::Blocked(why) => {
            format!("Keeps serving on node {node} in spite of taint {taint}: {why}. {}", why.cure())
        }
        NoticeKind::Denied { cause, .. } => {
            format!("Removal for taint {taint} was denied and will be retried: {cause}")
        }
        NoticeKind::Removed(Method::Evicted) => {
            format!("Evicted from node {node} because of taint {taint}")
        }
        NoticeKind::Removed(Method::EvictedAtNodeDeadline) => {
            format!(
                "Evicted from node {node} because of taint {taint}: {}",
                urgent_reason(UrgentReason::NodeDeadline)
            )
        }
        NoticeKind::Removed(Method::Deleted(why)) => {
            format!(
                "Deleted from node {node} because of taint {taint}: {}",
                delete_reason(why, pod_settings)
            )
        }
    }
}

/// The message of a Node's Event.
pub fn node_message(kind: &NodeNoticeKind) -> String {
    match kind {
        NodeNoticeKind::Began { taints, leaving, staying } => {
            let taints: Vec<String> = taints.iter().map(ToString::to_string).collect();
            let (leaving, taints) = (counted(*leaving, "pod"), one_line(&taints.join(", ")));
            format!("Removals began: {leaving} to leave and {staying} to stay, under {taints}")
        }
        NodeNoticeKind::Finished { evicted, deleted, still_tainted } => {
            let how = if *still_tainted { "are done" } else { "ended, as the taints are gone" };
            format!("Removals {how}: {} evicted and {deleted} deleted", counted(*evicted, "pod"))
        }
        NodeNoticeKind::UnreadableHold(value) => format!(
            "The annotation taint-evictor/hold-until holds nothing: {value:?} is not an RFC 3339 time, \
             like 2030-01-31T18:00:00Z"
        ),
    }
}

/// Why a pod was deleted rather than evicted.
pub fn delete_reason(delete_reason: &DeleteReason, pod_settings: Option<&PodSettings>) -> String {
    match delete_reason {
        DeleteReason::Overruled(why, by) => {
            format!("{by} refused the eviction, but {}", urgent_reason(*why))
        }
        DeleteReason::TimedOut(by) => {
            let by_rule = pod_settings.is_some_and(|it| it.source(Setting::PdbTimeout).is_some());
            let setting = if by_rule { Setting::PdbTimeout.name() } else { "--pdb-timeout" };
            format!("{by} refused the eviction for longer than {setting}")
        }
        DeleteReason::EvictionFailed(why, cause) => {
            format!("{}, and the eviction failed ({cause})", urgent_reason(*why))
        }
        DeleteReason::Allowed => {
            "its eviction was allowed, and then met a write to the pod".to_owned()
        }
        DeleteReason::NamespaceTerminating => {
            "its namespace is terminating or gone, and takes no evictions".to_owned()
        }
    }
}

pub fn urgent_reason(urgent_reason: UrgentReason) -> &'static str {
    match urgent_reason {
        UrgentReason::DeadNode => "the node is down",
        UrgentReason::NodeDeadline => "the node's deadline has come",
    }
}

/// `moment` in RFC 3339, as far as that reaches.
pub fn time(moment: Moment, now: Now) -> String {
    match now.wall_at(moment).filter(|wall| wall.year() <= 9999) {
        Some(wall) => wall.to_rfc3339_opts(SecondsFormat::Secs, true),
        None => "a time after the year 9999".to_owned(),
    }
}
