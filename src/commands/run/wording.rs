//! The sentences that a pod's owner reads in Events.

use chrono::{Datelike, SecondsFormat};

use crate::domain::{
    engine::{DeleteReason, Method, Notice, NoticeKind},
    model::{Moment, Now},
};

/// The message of the Event for `notice`.
pub fn event_message(notice: &Notice, now: Now) -> String {
    let (node, taint) = (&notice.pod.node, &notice.deadline.taint);
    match &notice.kind {
        NoticeKind::Scheduled => format!(
            "Will be evicted at {} unless taint {taint} is removed from node {node}",
            time(notice.deadline.at, now)
        ),
        NoticeKind::Cancelled => {
            format!("Eviction cancelled: taint {taint} is gone from node {node}, or now tolerated")
        }
        NoticeKind::UnknownToleration => format!(
            "Not evicted for taint {taint} on node {node}: a toleration that might apply to it is \
             of a form that this version of taint-evictor does not know"
        ),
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
            format!("Eviction for taint {taint} is delayed by {}{until}", delay.control.setting())
        }
        NoticeKind::Denied { cause, .. } => {
            format!("Removal for taint {taint} was denied and will be retried: {cause}")
        }
        NoticeKind::Removed(Method::Evicted) => {
            format!("Evicted from node {node} because of taint {taint}")
        }
        NoticeKind::Removed(Method::Deleted(why)) => {
            format!("Deleted from node {node} because of taint {taint}: {}", delete_reason(why))
        }
    }
}

/// The message for a hold whose value is not a time.
pub fn unreadable_hold(value: &str) -> String {
    format!(
        "The annotation taint-evictor/hold-until holds nothing: {value:?} is not an RFC 3339 time, \
         like 2030-01-31T18:00:00Z"
    )
}

/// Why a pod was deleted rather than evicted.
pub fn delete_reason(delete_reason: &DeleteReason) -> String {
    match delete_reason {
        DeleteReason::DeadNode(by) => format!("{by} refused the eviction, but the node is down"),
        DeleteReason::TimedOut(by) => {
            format!("{by} refused the eviction for longer than --pdb-timeout")
        }
        DeleteReason::EvictionFailed(cause) => {
            format!("the node is down, and the eviction failed ({cause})")
        }
        DeleteReason::Allowed => {
            "its eviction was allowed, and then met a write to the pod".to_owned()
        }
        DeleteReason::NamespaceTerminating => {
            "its namespace is terminating and takes no evictions".to_owned()
        }
    }
}

/// `moment` in RFC 3339, as far as that reaches.
pub fn time(moment: Moment, now: Now) -> String {
    match now.wall_at(moment).filter(|wall| wall.year() <= 9999) {
        Some(wall) => wall.to_rfc3339_opts(SecondsFormat::Secs, true),
        None => "a time after the year 9999".to_owned(),
    }
}
