//! Creates an Event.

use std::sync::Arc;

use chrono::SecondsFormat;
use kube::{api::PostParams, core::Request};
use serde_json::{Value, json};

use crate::{
    k8s::{Api, ApiError, Permission},
    model::{DeploymentRef, NodeName, Pod, Timestamp, Uid},
};

const CREATE: Permission = Permission::new("create", "events");

/// An Event that waits to be written.
#[derive(Debug)]
pub struct EventNote {
    pub subject: Regarding,
    pub kind: EventKind,
    pub message: String,
    pub at: Timestamp,
}

/// The object that an Event is on.
#[derive(Debug)]
pub enum Regarding {
    Pod(Arc<Pod>),
    Node(NodeName, Uid),
    /// With its namespace.
    Deployment(Arc<str>, DeploymentRef),
}

impl Regarding {
    pub fn name(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.name,
            Self::Node(name, _) | Self::Deployment(_, DeploymentRef { name, .. }) => name,
        }
    }

    /// Where its Events go.
    fn namespace(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.namespace,
            Self::Node(..) => "default",
            Self::Deployment(namespace, _) => namespace,
        }
    }

    fn reference(&self) -> Value {
        match self {
            Self::Pod(pod) => json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            }),
            Self::Node(name, uid) => {
                json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid})
            }
            Self::Deployment(namespace, DeploymentRef { name, uid }) => json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "namespace": namespace,
                "name": name,
                "uid": uid,
            }),
        }
    }
}

/// What an Event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Scheduled,
    Cancelled,
    Held,
    Delayed,
    Blocked,
    Loop,
    Ignored,
    UnreadableHold,
    UnknownToleration,
    Denied,
    Removed,
    ReplacementRequested,
    ReplacementReady,
    ReplacementSkipped,
    ReplacementFailed,
    ReplacementCancelled,
    ReplacementDelayed,
    NodeStarted,
    NodeFinished,
}

impl EventKind {
    fn type_and_reason(self) -> (&'static str, &'static str) {
        match self {
            Self::Scheduled => ("Normal", "TaintEvictionScheduled"),
            Self::Cancelled => ("Normal", "TaintEvictionCancelled"),
            Self::Held => ("Warning", "TaintEvictionHeld"),
            Self::Delayed => ("Warning", "TaintEvictionDelayed"),
            Self::Blocked => ("Warning", "TaintEvictionBlocked"),
            Self::Loop => ("Warning", "TaintEvictionLoop"),
            Self::Ignored => ("Normal", "TaintEvictionIgnored"),
            Self::UnreadableHold => ("Warning", "InvalidHoldUntil"),
            Self::UnknownToleration => ("Warning", "UnknownToleration"),
            Self::Denied => ("Warning", "TaintEvictionDenied"),
            Self::Removed => ("Normal", "TaintManagerEviction"),
            Self::ReplacementRequested => ("Normal", "TaintReplacementRequested"),
            Self::ReplacementReady => ("Normal", "TaintReplacementReady"),
            Self::ReplacementSkipped => ("Normal", "TaintReplacementSkipped"),
            Self::ReplacementFailed => ("Warning", "TaintReplacementFailed"),
            Self::ReplacementCancelled => ("Normal", "TaintReplacementCancelled"),
            Self::ReplacementDelayed => ("Warning", "TaintReplacementDelayed"),
            Self::NodeStarted => ("Normal", "TaintEvictionStarted"),
            Self::NodeFinished => ("Normal", "TaintEvictionFinished"),
        }
    }
}

/// `nonce` makes its name, so that a second attempt with the same one writes no second Event.
pub async fn create(api: &Api, note: &EventNote, nonce: u64) -> Result<(), ApiError> {
    let events = Request::new(format!("/api/v1/namespaces/{}/events", note.subject.namespace()));
    match api
        .write(CREATE, events.create(&PostParams::default(), body(note, nonce).to_string().into()))
        .await
    {
        // The name is taken only if an earlier attempt went through after all.
        Err(error) if !error.has_code(http::StatusCode::CONFLICT) => Err(error),
        _ => Ok(()),
    }
}

fn body(note: &EventNote, nonce: u64) -> Value {
    let (kind, reason) = note.kind.type_and_reason();
    let at = note.at.to_rfc3339_opts(SecondsFormat::Secs, true);
    let name = note.subject.name();
    // Names sort by time, as kubectl lists by them, and stay within 253 characters.
    let stem = name[..name.floor_char_boundary(220)].trim_end_matches(['.', '-']);
    let name = format!("{stem}.{:x}{:04x}", note.at.timestamp_micros(), nonce % 0x1_0000);
    json!({
        "metadata": {"name": name},
        "involvedObject": note.subject.reference(),
        "type": kind,
        "reason": reason,
        "message": note.message,
        "source": {"component": "taint-evictor"},
        "reportingComponent": "taint-evictor",
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    })
}
