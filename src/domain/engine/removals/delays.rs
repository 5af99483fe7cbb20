//! Applies the operator's controls to the removals under way.

use std::time::Duration;

use super::{
    Lane, Removals,
    pacer::Pacer,
    removal::{Obstacle, Phase, Removal},
};
use crate::domain::{
    engine::{BrakeState, Control, Delay, Notice, NoticeKind, Step},
    model::{Moment, Uid},
};

/// `--max-removals-per-second`.
pub struct RateLimit {
    /// Lets pods through to their node check, in deadline order.
    admissions: Pacer,
    /// Keeps pods that a slow node check has bunched up from going all at once.
    evictions: Pacer,
}

impl RateLimit {
    pub fn new(interval: Duration) -> Self {
        Self { admissions: Pacer::new(interval), evictions: Pacer::new(interval) }
    }
}

impl Removals {
    pub fn set_brake(&mut self, state: BrakeState, now: Moment) {
        if std::mem::replace(&mut self.brake, state) != state {
            for uid in self.ledger.uids() {
                if let Some(removal) = self.ledger.take(&uid) {
                    self.file(removal, now);
                }
            }
        }
    }

    /// A notice for each pod that a control is known to delay.
    pub fn delayed(&self) -> impl Iterator<Item = Notice> {
        let removals = self.ledger.uids().into_iter().filter_map(|uid| self.ledger.get(&uid));
        removals.filter_map(|it| {
            Some(it.notice(NoticeKind::Delayed(it.delay_told.filter(|_| it.control().is_some())?)))
        })
    }

    /// Puts `removal` back in the ledger: set aside if a control applies, and let go if none does.
    pub(super) fn file(&mut self, mut removal: Removal, now: Moment) {
        match (removal.phase, self.delay_of(&removal)) {
            (Phase::InFlight, _) => {}
            (_, Some(_)) if removal.marked && removal.step != Step::Unmark => {
                removal.queue(Step::Unmark, Lane::First);
            }
            (_, Some(delay)) if !removal.marked => self.delay(&mut removal, delay, now),
            (Phase::Delayed { by, .. }, None)
                if by != Control::RateLimit || removal.due.machine_off =>
            {
                self.let_go(&mut removal, now);
                if removal.is_held() && self.delete_reason(&removal, now).is_none() {
                    removal.phase = Phase::Parked;
                }
            }
            _ => {}
        }
        self.ledger.put(removal);
    }

    /// Whether the rate limit lets `removal` on to its node check. If not, it is set aside.
    pub(super) fn admit(&mut self, removal: &mut Removal, now: Moment) -> bool {
        let Some(limit) =
            self.rate_limit.as_mut().filter(|_| removal.needs_turn() && removal.turn.is_none())
        else {
            return true;
        };
        let first = self
            .ledger
            .first_delayed_by(Control::RateLimit)
            .is_none_or(|rank| removal.rank() < *rank);
        if first && limit.admissions.try_take(now) {
            removal.turn = Some(now);
            return true;
        }
        self.delay(removal, Delay { control: Control::RateLimit, until: None }, now);
        false
    }

    /// Whether the rate limit lets the eviction be sent now. If not, it rests until it does.
    pub(super) fn may_send(&mut self, removal: &mut Removal, now: Moment) -> bool {
        match self.rate_limit.as_mut().filter(|_| removal.needs_turn()) {
            Some(limit) if limit.evictions.next_turn() > now => {
                removal.phase = Phase::Resting(limit.evictions.next_turn());
                false
            }
            Some(limit) => {
                limit.evictions.take(now);
                removal.turn = Some(now);
                true
            }
            None => true,
        }
    }

    /// The attempt removed nothing, so it does not count against the rate.
    pub(super) fn refund_turn(&mut self, removal: &mut Removal) {
        if let (Some(limit), Some(taken)) = (&mut self.rate_limit, removal.turn.take()) {
            limit.admissions.refund(taken);
            limit.evictions.refund(taken);
        }
    }

    /// Lets the first pod that waits on the rate limit go, if it is its turn.
    pub(super) fn admit_next(&mut self, now: Moment) {
        let first: Option<Uid> =
            self.ledger.first_delayed_by(Control::RateLimit).map(|rank| rank.1.clone());
        if let (Some(uid), Some(limit)) = (first, &mut self.rate_limit)
            && limit.admissions.try_take(now)
            && let Some(mut removal) = self.ledger.take(&uid)
        {
            self.let_go(&mut removal, now);
            removal.turn = Some(now);
            self.ledger.put(removal);
        }
    }

    pub(super) fn next_admission(&self) -> Moment {
        let limit = self.ledger.first_delayed_by(Control::RateLimit).and(self.rate_limit.as_ref());
        limit.map_or(Moment::NEVER, |limit| limit.admissions.next_turn())
    }

    /// The control, other than the rate limit, that applies.
    pub(super) fn delay_of(&self, removal: &Removal) -> Option<Delay> {
        let brake = (self.brake != BrakeState::Released)
            .then_some(Delay { control: Control::Brake, until: None });
        removal.due.delay.or(brake).filter(|_| removal.wanted && !removal.due.machine_off)
    }

    fn delay(&mut self, removal: &mut Removal, delay: Delay, now: Moment) {
        let since = match removal.phase {
            Phase::Delayed { since, .. } => since,
            _ => now,
        };
        removal.phase = Phase::Delayed { by: delay.control, since };
        removal.turn = None;
        let in_doubt = delay.control == Control::Brake && self.brake == BrakeState::Unsure;
        if !in_doubt && removal.delay_told.replace(delay) != Some(delay) {
            self.notices.push_back(removal.notice(NoticeKind::Delayed(delay)));
        }
    }

    /// Queues the eviction. The time under the control does not count towards a budget's time-out.
    fn let_go(&mut self, removal: &mut Removal, now: Moment) {
        if let (Phase::Delayed { since, .. }, Some(Obstacle::Hold(hold))) =
            (removal.phase, &mut removal.obstacle)
        {
            let start = self.ledger.start_of(hold);
            hold.since = start + now.since(since.max(start));
        }
        removal.queue(Step::Evict, Lane::First);
    }
}
