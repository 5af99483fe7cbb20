//! Carries each change from one part of the engine to the next: from the countdowns, through the
//! replacements, to the removals.

use std::sync::Arc;

use super::{
    Engine, NoticeKind, PodNotice,
    countdowns::{DuePod, Update},
    pod_lists::FoundBy,
    removals::Withdrawal,
    replace_first::{Handover, Replacements, View},
};
use crate::model::{Moment, NodeName, Pod, ResourceVersion, Uid, Urgency};

impl Engine {
    /// Carries the changes of the view to the lists, the brake, the replacements and the removals.
    pub(super) fn propagate(&mut self, now: Moment) {
        self.propagate_from(FoundBy::Watch, now);
    }

    /// `source` is how any node that is newly followed came to be known.
    pub(super) fn propagate_from(&mut self, source: FoundBy, now: Moment) {
        self.gather_notices();
        while let Some(update) = self.countdowns.poll_update() {
            match update {
                Update::NodeFollowed(node) => {
                    self.has_seen_taint = true;
                    let urgency = self.note_node(&node);
                    self.lists.follow(node, urgency, source);
                }
                Update::NodeRetainted(node) => {
                    self.note_node(&node);
                    self.removals.read_node_again(&node);
                }
                Update::NodeDropped(node) => {
                    self.note_node(&node);
                    self.lists.forget(&node);
                    self.removals.node_dropped(&node);
                    self.terminating.node_dropped(&node);
                    self.tallies.finish_if_done(&node, &self.countdowns);
                }
                Update::NodeCleared(node) => self.tallies.finish_if_done(&node, &self.countdowns),
                Update::PodLabelsNeeded => self.lists.list_again(),
                Update::Due(due) => self.due(due, now),
                Update::NotDue(notice) => self.not_due(notice, now),
                Update::Warning(notice) => self.notices.push_back(notice),
                Update::Undrained(pod) => {
                    self.brake_for_countdown(&pod, now);
                    self.withdraw(&pod.uid, Withdrawal::NotDue, now);
                }
                Update::Gone(uid) => {
                    self.removals.controls.brake.clear_due_time(&uid);
                    self.withdraw(&uid, Withdrawal::PodGone, now);
                }
            }
        }
        if self.removals.controls.brake.update(self.lists.unlisted(), self.node_index.nodes()) {
            self.removals.reconsider_all(now);
            self.replacements.touch_all();
        }
    }

    /// Brings the replacements up to date, lets `then` use them, and hands their pods over.
    pub(super) fn steer<T>(
        &mut self,
        now: Moment,
        then: impl FnOnce(&mut Replacements, &View) -> T,
    ) -> T {
        let view = View {
            countdowns: &self.countdowns,
            removals: &self.removals,
            lists: &self.lists,
            nodes: &self.node_index,
            scope: self.scope.as_ref(),
            nodes_found: self.nodes_found,
            role: self.role,
        };
        self.replacements.advance(&view, now);
        let result = then(&mut self.replacements, &view);
        while let Some(Handover { uid, due, ask_again }) = self.replacements.poll_handover() {
            match due {
                Some(due) => self.removals.want(due, now),
                None => self.removals.withdraw(&uid, Withdrawal::NotDue, now),
            }
            if ask_again {
                self.removals.ask_again(&uid, now);
            }
        }
        result
    }

    fn due(&mut self, mut due: DuePod, now: Moment) {
        // Versions may have gone back, so until its node is listed again this copy must not pass for the latest.
        if self.lists.is_listing(&due.pod.node) {
            Arc::make_mut(&mut due.pod).version = ResourceVersion::default();
        }
        if due.is_only_unblocked() {
            self.brake_for_countdown(&due.pod, now);
        } else {
            self.removals.controls.brake.set_due_time(&due.pod, due.due_time.at, now);
        }
        if let Some(due) = self.replacements.want(due, now) {
            self.removals.want(due, now);
        }
    }

    /// No drain makes the pod count for the brake, though its countdown may.
    fn brake_for_countdown(&mut self, pod: &Pod, now: Moment) {
        let brake = &mut self.removals.controls.brake;
        match self.countdowns.counts_down_to(&pod.uid) {
            Some(at) => brake.set_due_time(pod, at, now),
            None => brake.clear_due_time(&pod.uid),
        }
    }

    fn not_due(&mut self, notice: PodNotice, now: Moment) {
        let brake = &mut self.removals.controls.brake;
        match notice.kind {
            NoticeKind::Scheduled => brake.set_due_time(&notice.pod, notice.due_time.at, now),
            _ => brake.clear_due_time(&notice.pod.uid),
        }
        self.replacements.touch(&notice.pod);
        self.withdraw(&notice.pod.uid, Withdrawal::NotDue, now);
        self.notices.push_back(notice);
    }

    fn withdraw(&mut self, uid: &Uid, why: Withdrawal, now: Moment) {
        self.replacements.withdraw(uid);
        self.removals.withdraw(uid, why, now);
    }

    /// The node's taints have changed.
    fn note_node(&mut self, node: &NodeName) -> Urgency {
        let urgency = self.countdowns.urgency_of(node);
        self.lists.set_urgency(node, urgency);
        self.removals.controls.brake.set_urgency(node, urgency);
        self.terminating.set_dead(node, urgency != Urgency::Planned);
        self.replacements.touch_detached();
        urgency
    }
}
