//! A pod that is to be replaced first, or is detached.

use std::{sync::Arc, time::Duration};

use super::{
    Progress, Reason, ReplacementNotice, ReplacementStep,
    gate::Gate,
    reconcile::{ADOPTION, Action},
};
use crate::{
    engine::{Obstacle, countdowns::DuePod},
    model::{Moment, Now, Pod, ResourceVersion, Timestamp},
    policy::Setting,
};

/// A pod in line outwaits the one before it by this much, which has yet to be evicted or put back.
const LEEWAY: Duration = Duration::from_secs(30);

pub struct Member {
    /// The latest version, from the watch or from a reply.
    pub pod: Arc<Pod>,
    /// `None` if it is not due.
    pub due: Option<DuePod>,
    /// Set exactly while `pod` is detached.
    pub detached: Option<Detached>,
    /// The time of its mark from an earlier time-out.
    pub timed_out: Moment,
    /// Since when nothing but its `ReplicaSet` has kept it from being detached.
    pub waiting_since: Moment,
    /// When it was last put back, which its `ReplicaSet` and its budget need a moment to see.
    pub reattached: Moment,
    /// When it was detached before, if that ended in a scale-down.
    pub interrupted: Option<Timestamp>,
    /// When a dry run of its eviction was last answered, and whether a budget refused.
    pub last_dry_run: Option<(Moment, bool)>,
    pub calls: CallHistory,
    /// The call that is in flight.
    pub step: Option<ReplacementStep>,
    /// Its last detach met a conflict, so the next names no version.
    pub contended: bool,
    pub action: Action,
    /// What the removals were last told. `None` if they do not have it.
    pub gate: Option<Gate>,
    /// `due` has changed since.
    pub rejudged: bool,
    pub skip_told: Option<Obstacle>,
    /// A call removed it. It stays until the watch agrees, so that no late event revives it.
    pub left: bool,
}

/// One attempt at replacing the pod.
pub struct Detached {
    pub since: Moment,
    /// The most pods that its `ReplicaSet` has wanted meanwhile.
    pub most_replicas: usize,
    /// When its eviction was last refused.
    pub refused: Moment,
    /// The last thing told of it since it was detached.
    pub told: Option<Progress>,
    /// Why the last call to put it back was sent.
    pub put_back_for: Option<Reason>,
}

/// How it is with the calls on one pod, or the reads of one `ReplicaSet`.
#[derive(Default)]
pub struct CallHistory {
    pub in_flight: bool,
    /// Those in a row that got nowhere, and when to make the next.
    pub failures: u32,
    pub retry_at: Option<Moment>,
    /// The last one was forbidden, in these words.
    pub denied: Option<String>,
}

impl CallHistory {
    pub fn may_send(&self, now: Moment) -> bool {
        !self.in_flight && self.retry_at.is_none_or(|it| it <= now)
    }
}

impl Member {
    pub fn new(pod: Arc<Pod>, now: Now) -> Self {
        let mut member = Self {
            pod,
            due: None,
            detached: None,
            timed_out: Moment::LONG_AGO,
            waiting_since: now.moment,
            reattached: Moment::LONG_AGO,
            interrupted: None,
            last_dry_run: None,
            calls: CallHistory::default(),
            step: None,
            contended: false,
            action: Action::Pause,
            gate: None,
            rejudged: false,
            skip_told: None,
            left: false,
        };
        member.read_marks(None, now);
        member
    }

    /// Takes the pod, unless a later version is known. Gives notice if it was detached or put back.
    pub fn update(&mut self, pod: Arc<Pod>, now: Now) -> Option<ReplacementNotice> {
        if pod.version <= self.pod.version {
            return None;
        }
        let old = std::mem::replace(&mut self.pod, pod);
        let ended = self.detached.as_ref().filter(|_| self.pod.detachment.is_none());
        let reason = ended.map(|it| it.put_back_for.clone().unwrap_or(Reason::ByAnother));
        if let Some((reason, marks)) = reason.as_ref().zip(old.detachment.as_ref()) {
            self.interrupted = marks.at.filter(|_| *reason == Reason::ScaledDown);
        }
        let cancelled = reason.and_then(|it| self.notice(Progress::Cancelled(it)));
        self.read_marks(Some(&old), now);
        match self.detached.as_ref().filter(|_| old.detachment.is_none() && self.due.is_some()) {
            Some(begun) => {
                self.notice(Progress::Requested { until: self.time_out_from(begun.since) })
            }
            None => cancelled,
        }
    }

    /// Whether nothing is left to do for it, and the watch, at `position`, is past its last change.
    pub fn is_done(&self, position: ResourceVersion, now: Moment) -> bool {
        let is_busy = self.left || self.calls.in_flight || self.detached.is_some();
        !(is_busy || self.due.as_ref().is_some_and(DuePod::is_to_be_replaced))
            && self.reattached + ADOPTION <= now
            && (self.reattached == Moment::LONG_AGO || self.pod.version <= position)
    }

    pub fn is_to_be_put_back(&self) -> bool {
        self.due.is_none() && self.detached.is_some()
    }

    pub fn is_drained(&self) -> bool {
        self.due.as_ref().is_some_and(DuePod::is_drained)
    }

    pub fn is_detaching(&self) -> bool {
        self.detached.is_none() && matches!(self.step, Some(ReplacementStep::Detach { .. }))
    }

    /// When the wait that began at `start` is given up.
    pub fn time_out_from(&self, start: Moment) -> Moment {
        self.due.as_ref().map_or(Moment::NEVER, |it| start + it.pod_settings.replace_timeout)
    }

    /// When it stops waiting to be detached, if nothing moves in its group after `progress`.
    pub fn surge_slot_given_up(&self, progress: Moment) -> Moment {
        self.time_out_from(self.waiting_since.max(progress)) + LEEWAY
    }

    /// The time to record for a detach. An autoscaler that keeps scaling down must not renew the time-out.
    pub fn detach_stamp(&self, now: Now) -> Timestamp {
        self.interrupted.filter(|_| now.moment < self.reattached + LEEWAY).unwrap_or(now.wall)
    }

    /// When a pod on a drained node is next offered for eviction. The older the drain, the less often.
    pub fn next_dry_run(&self) -> Moment {
        match (self.last_dry_run, &self.due) {
            (None, _) => Moment::LONG_AGO,
            (Some((at, _)), Some(due)) if self.pod.replica_set.is_some() => {
                at + at
                    .since(due.due_time.at)
                    .clamp(Duration::from_secs(10), Duration::from_mins(5))
            }
            _ => Moment::NEVER,
        }
    }

    /// The notice of `progress`, unless that is no news.
    pub fn notice(&mut self, progress: Progress) -> Option<ReplacementNotice> {
        let is_outcome = match (&progress, &mut self.detached) {
            (Progress::Requested { .. }, _) => false,
            (Progress::Skipped(obstacle), _) => match self.skip_told.replace(obstacle.clone()) {
                Some(told) if told == *obstacle => return None,
                told => told.is_none(),
            },
            (_, None) => return None,
            (_, Some(attempt)) => {
                let kind = std::mem::discriminant;
                match &attempt.told {
                    Some(told) if kind(told) == kind(&progress) || progress == Progress::Gone => {
                        return None;
                    }
                    _ => attempt.told.replace(progress.clone()).is_none(),
                }
            }
        };
        let due = self.due.as_ref();
        let setting = if self.is_drained() { Setting::UnblockDrain } else { Setting::ReplaceFirst };
        Some(ReplacementNotice {
            pod: self.pod.clone(),
            taint: due.map(|it| it.due_time.taint.clone()),
            rules: due
                .map(|it| it.pod_settings.rules([setting, Setting::ReplaceTimeout]))
                .unwrap_or_default(),
            progress,
            is_outcome,
        })
    }

    /// Each stamp is placed once, so that a jump of the wall clock moves no time-out.
    fn read_marks(&mut self, old: Option<&Pod>, now: Now) {
        let moment_of = |stamp| now.moment_of(stamp).min(now.moment);
        if old.is_none_or(|it| it.replace_timed_out != self.pod.replace_timed_out) {
            self.timed_out = self.pod.replace_timed_out.map_or(Moment::LONG_AGO, moment_of);
        }
        if old.is_some_and(|it| it.detachment == self.pod.detachment) {
            return;
        }
        if self.detached.is_some() {
            (self.reattached, self.last_dry_run) = (now.moment, None);
        }
        self.calls = CallHistory { in_flight: self.calls.in_flight, ..CallHistory::default() };
        self.detached = self.pod.detachment.as_ref().map(|marks| Detached {
            since: marks.at.map_or(now.moment, moment_of),
            most_replicas: 0,
            refused: Moment::LONG_AGO,
            told: None,
            put_back_for: None,
        });
    }
}
