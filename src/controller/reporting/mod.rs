//! Turns what the engine says into log lines, metrics and Events.

mod events;
mod replace_first;
mod wording;

use std::{sync::Arc, time::Duration};

use tokio::task::JoinError;
use tracing::{debug, info, warn};

use self::events::Events;
use super::metrics::Metrics;
use crate::{
    engine::{
        BrakeState, Control, FailureKind, Method, NodeNotice, NodeNoticeKind, Notice, NoticeKind,
        Outcome, PodNotice, ReplacementNotice, Reply, Role, Status,
    },
    k8s::{
        Api,
        writes::events::{EventKind, EventNote, Regarding},
    },
    model::{Exemption, Now},
};

const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// The controller's voice.
pub struct Reporter {
    events: Events,
    metrics: Arc<Metrics>,
    in_sync: bool,
    braking: bool,
}

impl Reporter {
    pub fn new(api: Api, metrics: Arc<Metrics>) -> Self {
        Self {
            events: Events::start(api, metrics.clone()),
            metrics,
            in_sync: false,
            braking: false,
        }
    }

    pub fn status(&mut self, status: &Status, leader: bool) {
        match (self.braking, status.brake) {
            (false, BrakeState::Engaged) => {
                self.braking = true;
                warn!("more nodes are affected than --max-affected-nodes allows; braking");
            }
            (true, BrakeState::Released) => {
                self.braking = false;
                info!("the affected nodes are within --max-affected-nodes again");
            }
            _ => {}
        }
        self.events.pause(leader && status.backlog);
        match (std::mem::replace(&mut self.in_sync, status.in_sync), status.in_sync) {
            (false, true) => info!(tainted_nodes = status.tainted_nodes, "in sync"),
            (true, false) => warn!("out of sync"),
            _ => {}
        }
    }

    pub fn notice(&self, notice: Notice, role: Role, now: Now) {
        match (notice, role) {
            (Notice::Pod(notice), _) => self.pod(notice, role, now),
            (Notice::Replacement(notice), Role::Leader) => self.replacement(notice, now),
            (Notice::Node(notice), Role::Leader) => self.node(notice, now),
            (_, Role::Standby) => {}
        }
    }

    fn pod(&self, notice: PodNotice, role: Role, now: Now) {
        if matches!(notice.kind, NoticeKind::Scheduled | NoticeKind::Delayed(_)) {
            self.metrics.expect_removals(&notice.due_time.taint);
        }
        // The leader sees the same countdowns, and tells of them.
        if role == Role::Standby && (notice.kind.lasts() || notice.kind == NoticeKind::Cancelled) {
            return;
        }
        log(&notice, now);
        match &notice.kind {
            NoticeKind::Denied { repeat, .. } => {
                self.metrics.removal_denied();
                if *repeat {
                    return;
                }
            }
            NoticeKind::Removed(method) => {
                let late = now.moment.since(notice.due_time.at);
                self.metrics.removed(&notice.due_time.taint, method, late);
            }
            _ => {}
        }
        self.record(notice, now);
    }

    /// Only writes the notice's Event.
    pub fn record(&self, notice: PodNotice, now: Now) {
        let kind = match &notice.kind {
            NoticeKind::Scheduled => EventKind::Scheduled,
            NoticeKind::Cancelled => EventKind::Cancelled,
            NoticeKind::UnknownToleration => EventKind::UnknownToleration,
            NoticeKind::Held { .. } => EventKind::Held,
            NoticeKind::Ignored => EventKind::Ignored,
            NoticeKind::Delayed(delay) if delay.control == Control::LoopBackoff => EventKind::Loop,
            NoticeKind::Delayed(_) => EventKind::Delayed,
            NoticeKind::Blocked(_) => EventKind::Blocked,
            NoticeKind::Denied { .. } => EventKind::Denied,
            NoticeKind::Removed(_) => EventKind::Removed,
        };
        self.events.record(EventNote {
            message: wording::event_message(&notice, now),
            subject: Regarding::Pod(notice.pod),
            kind,
            at: now.wall,
        });
    }

    fn replacement(&self, notice: ReplacementNotice, now: Now) {
        if notice.is_outcome {
            self.metrics.replacement_ended(&notice.progress);
        }
        if let Some((deployment, message)) = replace_first::tell_deployment(&notice) {
            let subject = Regarding::Deployment(notice.pod.namespace.clone(), deployment);
            let kind = EventKind::ReplacementRequested;
            self.events.record(EventNote { subject, kind, message, at: now.wall });
        }
        if let Some((kind, message)) = replace_first::tell(&notice, now) {
            self.events.record(EventNote {
                subject: Regarding::Pod(notice.pod),
                kind,
                message,
                at: now.wall,
            });
        }
    }

    fn node(&self, NodeNotice { node, uid, kind }: NodeNotice, now: Now) {
        let message = wording::node_message(&kind);
        let kind = match kind {
            NodeNoticeKind::Began { leaving, staying, .. } => {
                info!(node = &*node, leaving, staying, "removals began");
                EventKind::NodeStarted
            }
            NodeNoticeKind::Finished { evicted, deleted, .. } => {
                info!(node = &*node, evicted, deleted, "removals ended");
                EventKind::NodeFinished
            }
            NodeNoticeKind::UnreadableHold(_) => {
                warn!(node = &*node, cause = message, "ignoring a hold");
                EventKind::UnreadableHold
            }
        };
        let subject = Regarding::Node(node, uid);
        self.events.record(EventNote { subject, kind, message, at: now.wall });
    }

    /// Waits for the writer of Events to crash.
    pub async fn crashed(&mut self) -> JoinError {
        self.events.crashed().await
    }

    /// Writes the queued Events, for at most [`FLUSH_LIMIT`].
    pub async fn flush(self) {
        self.events.flush(FLUSH_LIMIT).await;
    }
}

/// Logs the replies that the engine gives no notice of.
pub fn log_reply(reply: &Reply) {
    match reply {
        Reply::ListPods(call, Err(failure)) => {
            warn!(
                node = &*call.node,
                cause = failure.cause,
                "cannot list the node's pods; will retry"
            );
        }
        Reply::ListPods(call, Ok(list)) => {
            debug!(node = &*call.node, pods = list.pods.len(), "listed the node's pods");
            for pod in list.pods.iter().filter(|it| it.exemption == Some(Exemption::Unreadable)) {
                let node = &*call.node;
                warn!(%pod, node, "cannot read the pod's tolerations; leaving it alone");
            }
        }
        Reply::ReadNamespace(name, Err(failure)) => {
            warn!(
                namespace = &**name,
                cause = failure.cause,
                "cannot read the namespace; will retry"
            );
        }
        Reply::ReadNamespace(name, Ok(labels)) => {
            debug!(namespace = &**name, exists = labels.is_some(), "read the namespace");
        }
        Reply::ReadNode(call, Err(failure)) => {
            warn!(node = &*call.node, cause = failure.cause, "cannot check the node; will retry");
        }
        Reply::ReadNode(call, Ok(_)) => debug!(node = &*call.node, "checked the node"),
        Reply::Pod(call, Outcome::Failed(failure))
            if call.is_dispensable() && failure.kind != FailureKind::Overloaded =>
        {
            let (pod, node) = (&call.pod, &*call.pod.node);
            warn!(%pod, node, cause = failure.cause, "a step failed and there is no time to retry; will delete");
        }
        Reply::Pod(call, Outcome::Failed(failure)) if failure.kind != FailureKind::Denied => {
            let (pod, node) = (&call.pod, &*call.pod.node);
            warn!(%pod, node, cause = failure.cause, "cannot remove the pod; will retry");
        }
        Reply::Pod(call, outcome) => debug!(pod = %call.pod, step = ?call.step, ?outcome, "called"),
        Reply::Replacement(call, answer) => replace_first::log_answer(call, answer),
    }
}

fn log(notice: &PodNotice, now: Now) {
    let (pod, node, taint) = (&notice.pod, &*notice.pod.node, &notice.due_time.taint);
    let (deadline, pod_settings) =
        (wording::time(notice.due_time.at, now), notice.pod_settings.as_deref());
    let (rule, workload) = (notice.rules().joined(), pod.workload.as_deref());
    match &notice.kind {
        NoticeKind::Scheduled => info!(%pod, node, %taint, deadline, rule, "eviction scheduled"),
        NoticeKind::Cancelled => info!(%pod, node, %taint, deadline, rule, "eviction cancelled"),
        NoticeKind::Ignored => info!(%pod, node, %taint, rule, "taint ignored"),
        NoticeKind::UnknownToleration => {
            warn!(%pod, node, %taint, "a toleration is not understood; leaving the pod alone");
        }
        NoticeKind::Held { by, until } => {
            let (by, until) =
                (by.to_string(), until.map_or("never".into(), |at| wording::time(at, now)));
            warn!(%pod, node, %taint, deadline, by, until, rule, "eviction held");
        }
        NoticeKind::Delayed(delay) => {
            let until = delay.until.map(|at| wording::time(at, now));
            let by = delay.control.setting(pod_settings);
            warn!(%pod, node, %taint, deadline, by, until, rule, workload, "eviction delayed");
        }
        NoticeKind::Blocked(why) => {
            warn!(%pod, node, %taint, cause = why.to_string(), rule, workload, "drain blocked");
        }
        NoticeKind::Denied { cause, .. } => {
            warn!(%pod, node, %taint, deadline, cause, rule, "removal denied");
        }
        NoticeKind::Removed(Method::Evicted | Method::EvictedAtNodeDeadline) => {
            info!(%pod, node, %taint, deadline, rule, workload, "pod evicted");
        }
        NoticeKind::Removed(Method::Deleted(why)) => {
            let cause = wording::delete_reason(why, pod_settings);
            warn!(%pod, node, %taint, deadline, cause, rule, workload, "pod deleted");
        }
    }
}
