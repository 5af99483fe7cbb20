//! A pod that is to be replaced first, or is detached.

use std::{mem::discriminant, sync::Arc, time::Duration};

use super::{
    action::Action,
    call_history::CallHistory,
    notice::{Progress, Reason, ReplacementNotice, Shortfall},
    obstacle::Obstacle,
};
use crate::{
    engine::{Blockage, ReplacementStep, countdowns::DuePod},
    model::{Moment, Now, Pod, ResourceVersion, Timestamp},
    policy::Setting,
};

/// A pod that was put back and is not due is remembered for this long, in case it soon is again.
const REMEMBERED: Duration = Duration::from_mins(2);

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Member {
    /// The latest version, from the watch or from a reply.
    pub pod: Arc<Pod>,
    /// `None` if it is not due.
    pub due: Option<DuePod>,
    /// Set exactly while `pod` is detached.
    pub detached: Option<Detached>,
    pub earlier: EarlierAttempts,
    /// The time of its mark from an earlier time-out.
    pub timed_out: Moment,
    /// When it became a member, by the wall clock.
    pub joined: Timestamp,
    /// Since when nothing but its workload has kept it from being detached.
    pub waiting_since: Moment,
    /// When it was put back, until a read has shown that its `ReplicaSet` has no surplus.
    pub put_back: Option<Moment>,
    /// When its eviction, or a dry run of that, was last answered.
    pub last_answer: Option<Moment>,
    /// Since when a budget has refused each of those.
    pub refused_since: Option<Moment>,
    /// Whether another node of its own topology domain could take its replacement, once that is known.
    pub has_spare_node: Option<bool>,
    pub calls: CallHistory,
    /// The call that is in flight.
    pub step: Option<ReplacementStep>,
    /// Its last detach met a conflict, so the next names no version.
    pub contended: bool,
    pub action: Action,
    /// The removals have yet to hear of a change to `due` or `detached`.
    pub has_changed: bool,
    pub skip_told: Option<Obstacle>,
    pub failure_told: bool,
    /// A call removed it. It stays until the watch agrees, so that no late event revives it.
    pub left: bool,
}

/// One attempt at replacing the pod.
pub struct Detached {
    /// With the time of the earlier attempts taken off, so that they share one time-out.
    pub since: Moment,
    /// When this process first saw the marks.
    pub seen: Moment,
    /// The time of [`Detachment::until`](crate::model::Detachment::until).
    pub until: Option<Moment>,
    /// When its eviction was last refused.
    pub refused: Moment,
    /// What its Deployment lacks, while it waits.
    pub shortfall: Option<Shortfall>,
    /// The last thing told of it since it was detached.
    pub told: Option<Progress>,
    /// When the first call to put it back was wanted, and why the last was sent.
    pub put_back_since: Option<Moment>,
    pub put_back_for: Option<Reason>,
}

/// Those under the present taint, each of which ended with the pod being put back.
#[derive(Default)]
pub struct EarlierAttempts {
    pub count: u32,
    pub took: Duration,
    /// What the last of them lacked, if that is known.
    pub failure: Option<Blockage>,
    last_ended: Option<Moment>,
}

impl Detached {
    fn failure(&self) -> Option<Blockage> {
        match &self.told {
            Some(Progress::TimedOut(lack)) => Some(Blockage::NoReplacement(lack.clone())),
            Some(Progress::Ready { .. }) if self.refused > Moment::LONG_AGO => {
                Some(Blockage::Refused)
            }
            _ => self.shortfall.clone().map(Blockage::NoReplacement),
        }
    }
}

impl Member {
    pub fn new(pod: Arc<Pod>, now: Now) -> Self {
        let mut member = Self {
            pod,
            due: None,
            detached: None,
            earlier: EarlierAttempts::default(),
            timed_out: Moment::LONG_AGO,
            joined: now.wall,
            waiting_since: now.moment,
            put_back: None,
            last_answer: None,
            refused_since: None,
            has_spare_node: None,
            calls: CallHistory::default(),
            step: None,
            contended: false,
            action: Action::Pause,
            has_changed: false,
            skip_told: None,
            failure_told: false,
            left: false,
        };
        member.read_marks(None, now);
        // An earlier leader may have put it back just now.
        member.put_back = Some(member.timed_out).filter(|&at| now.moment < at + REMEMBERED);
        member
    }

    /// Takes the latest judgement. One that a later taint brings has a time-out of its own.
    pub fn set_due(&mut self, due: Option<DuePod>) {
        let due_at = due.as_ref().map_or(Moment::NEVER, |it| it.due_time.at);
        if self.earlier.last_ended.is_some_and(|it| it < due_at) {
            self.earlier = EarlierAttempts::default();
        }
        if due.is_none() {
            (self.skip_told, self.last_answer, self.has_spare_node) = (None, None, None);
        }
        (self.due, self.has_changed) = (due, true);
    }

    /// Takes the pod, unless a later version is known. Gives notice if it was detached or put back.
    pub fn update(&mut self, pod: Arc<Pod>, now: Now) -> Option<ReplacementNotice> {
        if pod.version <= self.pod.version {
            return None;
        }
        let old = std::mem::replace(&mut self.pod, pod);
        let ended = self.detached.as_ref().filter(|_| self.pod.detachment.is_none());
        let reason = ended.map(|it| it.put_back_for.clone().unwrap_or(Reason::ByAnother));
        if let Some(attempt) = ended {
            self.earlier.failure = attempt.failure();
        }
        let cancelled = reason.and_then(|it| self.notice(Progress::Cancelled(it)));
        self.read_marks(Some(&old), now);
        // What the `drain` command does to a pod is for the command to tell.
        let is_own =
            |it: &&Detached| it.until.is_none() || matches!(self.action, Action::Detach { .. });
        let begun = self.detached.as_ref().filter(is_own);
        match begun.filter(|_| old.detachment.is_none() && self.due.is_some()) {
            Some(begun) => {
                self.notice(Progress::Requested { until: self.time_out_from(begun.since) })
            }
            None => cancelled,
        }
    }

    /// Whether nothing is left to do or to remember, with the watch at `position`.
    pub fn is_done(&self, position: ResourceVersion, now: Moment) -> bool {
        if self.left || self.calls.in_flight || self.detached.is_some() {
            return false;
        }
        match (&self.due, self.put_back) {
            (Some(due), put_back) => {
                !due.is_to_be_replaced() && put_back.is_none() && self.earlier.count == 0
            }
            // Until the watch is past the patch, an older event could show the pod as detached.
            (None, Some(_)) => self.forgotten_at() <= now && self.pod.version <= position,
            (None, None) => true,
        }
    }

    pub fn forgotten_at(&self) -> Moment {
        self.put_back.map_or(Moment::NEVER, |at| at + REMEMBERED)
    }

    pub fn is_to_be_put_back(&self) -> bool {
        self.due.is_none() && self.detached.is_some()
    }

    pub fn is_only_unblocked(&self) -> bool {
        self.due.as_ref().is_some_and(DuePod::is_only_unblocked)
    }

    /// Whether it was put back for lack of time, under its present taint.
    pub fn has_timed_out(&self, now: Moment) -> bool {
        let has_used_its_time = self.time_out_from(now - self.earlier.took) <= now;
        let is_marked = self.due.as_ref().is_some_and(|it| it.due_time.at <= self.timed_out);
        is_marked || (self.earlier.count > 0 && has_used_its_time)
    }

    pub fn is_detaching(&self) -> bool {
        self.detached.is_none() && matches!(self.step, Some(ReplacementStep::Detach { .. }))
    }

    pub fn note_answer(&mut self, is_refusal: bool, now: Moment) {
        let earlier = self.last_answer.replace(now).and(self.refused_since);
        self.refused_since = is_refusal.then(|| earlier.unwrap_or(now));
    }

    pub fn was_refused(&self) -> bool {
        self.last_answer.and(self.refused_since).is_some()
    }

    /// The pod as the removals are to have it; `None` if they are not to have it at all.
    pub fn for_removals(&self) -> Option<DuePod> {
        let mut due = self.due.clone().filter(|_| !self.left)?;
        if due.is_only_unblocked() && self.detached.is_none() {
            return None;
        }
        due.times.awaits_replacement = !self.action.lets_go();
        if let Action::Block(why) = &self.action {
            due.block(why.clone());
        }
        Some(due)
    }

    /// When the wait that began at `start` is given up.
    pub fn time_out_from(&self, start: Moment) -> Moment {
        let timeout = self.due.as_ref().and_then(|it| it.pod_settings.replace_timeout);
        timeout.map_or(Moment::NEVER, |it| start + it)
    }

    /// When a pod on a drained node is next offered for eviction. The older the drain, the less often.
    pub fn next_dry_run(&self) -> Moment {
        match (self.last_answer, &self.due) {
            (None, _) => Moment::LONG_AGO,
            (Some(at), Some(due)) if self.pod.replica_set.is_some() => {
                let age = at.since(due.due_time.at);
                at + age.clamp(Duration::from_secs(10), Duration::from_mins(5))
            }
            _ => Moment::NEVER,
        }
    }

    /// The notice of `progress`, unless that is no news.
    pub fn notice(&mut self, progress: Progress) -> Option<ReplacementNotice> {
        let is_outcome = match (&progress, &mut self.detached) {
            _ if self.action == Action::LeaveToAnother => return None,
            (Progress::Requested { .. }, _) => false,
            (Progress::Delayed(_), _) if self.failure_told => return None,
            (Progress::Delayed(_), _) => {
                self.failure_told = true;
                false
            }
            (Progress::Skipped(obstacle), _) => match self.skip_told.replace(obstacle.clone()) {
                Some(told) if told == *obstacle => return None,
                told => told.is_none(),
            },
            (_, None) => return None,
            (_, Some(attempt)) => match &attempt.told {
                Some(_) if progress == Progress::Gone => return None,
                Some(told) if discriminant(told) == discriminant(&progress) => return None,
                _ => attempt.told.replace(progress.clone()).is_none(),
            },
        };
        let due = self.due.as_ref();
        let setting =
            if self.is_only_unblocked() { Setting::UnblockDrain } else { Setting::ReplaceFirst };
        let rules = due.map(|it| it.pod_settings.rules([setting, Setting::ReplaceTimeout]));
        Some(ReplacementNotice {
            pod: self.pod.clone(),
            taint: due.map(|it| it.due_time.taint.clone()),
            rules: rules.unwrap_or_default(),
            progress,
            is_outcome,
        })
    }

    /// Each timestamp is placed once, so that neither a jump of the wall clock nor an edit of the
    /// annotation moves a time-out.
    fn read_marks(&mut self, old: Option<&Pod>, now: Now) {
        let moment_of = |stamp| now.moment_of(stamp).min(now.moment);
        if old.is_none_or(|it| it.replace_timed_out != self.pod.replace_timed_out) {
            self.timed_out = self.pod.replace_timed_out.map_or(Moment::LONG_AGO, moment_of);
        }
        match (&self.pod.detachment, &self.detached) {
            (Some(marks), None) => {
                self.put_back = None;
                self.detached = Some(Detached {
                    since: marks.at.map_or(now.moment, moment_of),
                    seen: now.moment,
                    until: marks.until.map(|it| now.moment_of(it)),
                    refused: Moment::LONG_AGO,
                    shortfall: None,
                    told: None,
                    put_back_since: None,
                    put_back_for: None,
                });
            }
            (None, Some(attempt)) => {
                let (count, took) = (self.earlier.count + 1, now.moment.since(attempt.since));
                if self.due.is_some() {
                    (self.earlier.count, self.earlier.took) = (count, took);
                    self.earlier.last_ended = Some(now.moment);
                }
                (self.detached, self.put_back, self.last_answer) = (None, Some(now.moment), None);
            }
            _ => return,
        }
        self.calls = CallHistory { in_flight: self.calls.in_flight, ..CallHistory::default() };
        self.has_changed = true;
    }
}
