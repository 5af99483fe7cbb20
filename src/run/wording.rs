//! The sentences that a pod's owner reads in Events.

use chrono::{Datelike, SecondsFormat};

use crate::{
    engine::{Grounds, Method, News, Notice},
    model::{Moment, Now},
};

/// The message of the Event for `notice`.
pub fn event_message(notice: &Notice, now: Now) -> String {
    let (node, taint) = (&notice.pod.node, &notice.deadline.taint);
    match &notice.news {
        News::Scheduled => format!(
            "Will be evicted at {} unless taint {taint} is removed from node {node}",
            time(notice.deadline.at, now)
        ),
        News::Cancelled => {
            format!("Eviction cancelled: taint {taint} is gone from node {node}, or now tolerated")
        }
        News::Held {
            by,
            until: Some(until),
        } => format!(
            "Eviction for taint {taint} is held by {by} until {}, when the pod will be deleted",
            time(*until, now)
        ),
        News::Held { by, until: None } => {
            format!(
                "Eviction for taint {taint} is held by {by} until that allows it, with no time-out"
            )
        }
        News::Denied { cause, .. } => {
            format!("Removal for taint {taint} was denied and will be retried: {cause}")
        }
        News::Removed(Method::Evicted) => {
            format!("Evicted from node {node} because of taint {taint}")
        }
        News::Removed(Method::Deleted(why)) => {
            format!(
                "Deleted from node {node} because of taint {taint}: {}",
                grounds(why)
            )
        }
    }
}

/// Why a pod was deleted rather than evicted.
pub fn grounds(grounds: &Grounds) -> String {
    match grounds {
        Grounds::DeadNode(by) => format!("{by} refused the eviction, but the node is down"),
        Grounds::TimedOut(by) => format!("{by} refused the eviction for longer than --pdb-timeout"),
        Grounds::NamespaceTerminating => {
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
