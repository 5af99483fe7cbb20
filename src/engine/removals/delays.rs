//! Sets removals aside while a control applies, and lets them go again.

use super::{
    QueueKey, Removals,
    state::{Attempt, CallState, Next, Refused, Removal, State},
};
use crate::{
    engine::{BrakeState, Control, Delay, PodNotice, controls::RateLimitTurn},
    model::Moment,
};

impl Removals {
    /// Applies the controls afresh, after a change that bears on every pod.
    pub fn reconsider_all(&mut self, now: Moment) {
        for uid in self.ledger.uids() {
            self.change(&uid, now, |_, _, state| Some(state));
        }
    }

    /// A notice for each pod that a control is known to delay.
    pub fn delayed(&self) -> impl Iterator<Item = PodNotice> {
        let records = self.ledger.uids().into_iter().filter_map(|uid| self.ledger.get(&uid));
        records.filter_map(|(removal, state)| {
            let delay = state.control().and(removal.delay_told)?;
            Some(removal.due.notice_of_delay(delay))
        })
    }

    pub(super) fn is_delayed(&self, removal: &Removal, now: Moment) -> bool {
        self.controls.delay(&removal.due.times, RateLimitTurn::NotNeeded, now).is_some()
    }

    /// What becomes of `state` under the controls as they are now.
    pub(super) fn under_controls(
        &mut self,
        removal: &mut Removal,
        state: State,
        now: Moment,
    ) -> State {
        let waits_for_turn = state.control() == Some(Control::RateLimit);
        let turn = if waits_for_turn { RateLimitTurn::Behind } else { RateLimitTurn::NotNeeded };
        match (state, self.controls.delay(&removal.due.times, turn, now)) {
            (State::Removing(attempt, call_state), Some(delay))
                if call_state != CallState::InFlight =>
            {
                self.set_aside(removal, attempt, delay, now)
            }
            (State::Held(refused), Some(delay)) => self.delay(removal, Some(refused), delay, now),
            (State::Delayed { since, refused, .. }, Some(delay)) => {
                self.delay(removal, refused, delay, since)
            }
            (State::Delayed { since, refused, .. }, None) => match self.excuse(refused, since, now)
            {
                Some(refused) if self.overrule(&removal.due, &refused, now).is_none() => {
                    State::Held(refused)
                }
                refused => State::evicting(refused, QueueKey::first(now)),
            },
            (state, _) => state,
        }
    }

    /// A pod that has our condition has it cleared first.
    pub(super) fn set_aside(
        &mut self,
        removal: &mut Removal,
        attempt: Attempt,
        delay: Delay,
        now: Moment,
    ) -> State {
        if attempt.has_condition {
            return State::ClearingCondition(
                attempt.refused,
                CallState::Queued(QueueKey::first(now)),
            );
        }
        self.delay(removal, attempt.refused, delay, now)
    }

    /// Takes a turn of the rate limit, if `attempt` needs one to go on to its node check.
    pub(super) fn take_turn(
        &mut self,
        removal: &Removal,
        attempt: &mut Attempt,
        now: Moment,
    ) -> Result<(), Delay> {
        if attempt.turn.is_some() || !counts_against_rate(removal, attempt, now) {
            return Ok(());
        }
        let own = (removal.due.class(), &removal.due.rank());
        let is_next = self.ledger.next_for_a_turn().is_none_or(|next| own < next);
        let turn = if is_next { RateLimitTurn::Next } else { RateLimitTurn::Behind };
        if let Some(delay) = self.controls.delay(&removal.due.times, turn, now) {
            return Err(delay);
        }
        if let Some(limit) = &mut self.controls.rate_limit {
            limit.admissions.take(now);
            attempt.turn = Some(now);
        }
        Ok(())
    }

    /// Takes the turn to send an eviction, or says when that will be.
    pub(super) fn pace(
        &mut self,
        removal: &Removal,
        attempt: &mut Attempt,
        now: Moment,
    ) -> Result<(), Moment> {
        let limit = self.controls.rate_limit.as_mut();
        if let Some(limit) = limit.filter(|_| counts_against_rate(removal, attempt, now)) {
            if !limit.evictions.try_take(now) {
                return Err(limit.evictions.next_turn());
            }
            attempt.turn = Some(now);
        }
        Ok(())
    }

    /// The attempt removed nothing, so it does not count against the rate.
    pub(super) fn refund_turn(&mut self, attempt: &mut Attempt) {
        if let (Some(limit), Some(taken)) = (&mut self.controls.rate_limit, attempt.turn.take()) {
            limit.refund(taken);
        }
    }

    /// The attempt ends before its eviction, whose turn may be another pod's.
    pub(super) fn refund_admission(&mut self, attempt: &mut Attempt) {
        if let (Some(limit), Some(taken)) = (&mut self.controls.rate_limit, attempt.turn.take()) {
            limit.admissions.refund(taken);
        }
    }

    /// The eviction removed nothing, and is to be sent again on the same turn.
    pub(super) fn keep_turn(&mut self, attempt: &Attempt) {
        if let (Some(limit), Some(taken)) = (&mut self.controls.rate_limit, attempt.turn) {
            limit.evictions.refund(taken);
        }
    }

    /// Lets the first pod that waits on the rate limit go, if it is its turn.
    pub(super) fn admit_next(&mut self, now: Moment) {
        if let Some((_, uid)) = self.ledger.next_for_a_turn().map(|(_, rank)| rank.clone())
            && self.controls.rate_limit.as_mut().is_some_and(|it| it.admissions.try_take(now))
        {
            self.change(&uid, now, |this, _, state| {
                let State::Delayed { since, refused, .. } = state else {
                    return Some(state);
                };
                let refused = this.excuse(refused, since, now);
                let attempt = Attempt { refused, turn: Some(now), ..Attempt::default() };
                Some(State::Removing(attempt, CallState::Queued(QueueKey::first(now))))
            });
        }
    }

    pub(super) fn next_admission(&self) -> Moment {
        let limit = self.ledger.next_for_a_turn().and(self.controls.rate_limit.as_ref());
        limit.map_or(Moment::NEVER, |limit| limit.admissions.next_turn())
    }

    fn delay(
        &mut self,
        removal: &mut Removal,
        refused: Option<Box<Refused>>,
        delay: Delay,
        since: Moment,
    ) -> State {
        let in_doubt = delay.control == Control::Brake
            && self.controls.brake.state(removal.due.class()) == BrakeState::Unsure;
        if delay.control == Control::Replacement {
            // The replacements tell of it themselves.
            removal.delay_told = None;
        } else if !in_doubt && removal.delay_told.replace(delay) != Some(delay) {
            self.notices.push_back(removal.due.notice_of_delay(delay));
        }
        State::Delayed { by: delay.control, since, refused }
    }

    /// The time under a control, which began at `since`, does not count towards a time-out.
    fn excuse(
        &self,
        mut refused: Option<Box<Refused>>,
        since: Moment,
        now: Moment,
    ) -> Option<Box<Refused>> {
        if let Some(refused) = &mut refused {
            let start = self.ledger.groups.start_of(refused);
            self.ledger.groups.set_start(refused, start + now.since(since.max(start)));
        }
        refused
    }
}

fn counts_against_rate(removal: &Removal, attempt: &Attempt, now: Moment) -> bool {
    matches!(attempt.next, Next::Evict) && now < removal.due.times.controls_end()
}
