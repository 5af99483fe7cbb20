//! Tells again of a long countdown, hold or delay, since the API server lets an Event expire.
//!
//! It stands beside the engine, whose timers would otherwise never run out in a plan.

use std::time::Duration;

use super::{Control, Engine, Notice, NoticeKind, inspection::Wait, wheel::Wheel};
use crate::domain::model::{Moment, Uid};

pub struct Reminders {
    /// `None` for never.
    period: Option<Duration>,
    timers: Wheel<Uid>,
}

impl Reminders {
    pub fn new(period: Option<Duration>) -> Self {
        Self { period, timers: Wheel::default() }
    }

    /// Takes a notice that is being told. Only one that outlasts the period costs any memory.
    pub fn note(&mut self, notice: &Notice, now: Moment) {
        let end = match &notice.kind {
            NoticeKind::Scheduled => Some(notice.deadline.at),
            NoticeKind::Held { until, .. } => *until,
            NoticeKind::Delayed(delay) => delay.until,
            NoticeKind::Cancelled | NoticeKind::Removed(_) => Some(now),
            NoticeKind::Denied { .. } | NoticeKind::Ignored | NoticeKind::UnknownToleration => {
                return;
            }
        };
        match self.period.map(|it| now + it).filter(|&at| at < end.unwrap_or(Moment::NEVER)) {
            Some(at) => self.timers.set(notice.pod.uid.clone(), at),
            None => self.timers.cancel(&notice.pod.uid),
        }
    }

    /// The notices that are to be told again by now, as things stand.
    pub fn due(&mut self, engine: &Engine, now: Moment) -> Vec<Notice> {
        let expired = self.timers.expire(now);
        let notices: Vec<_> = expired.iter().filter_map(|it| engine.standing_notice(it)).collect();
        for notice in &notices {
            self.note(notice, now);
        }
        notices
    }
}

impl Engine {
    fn standing_notice(&self, uid: &Uid) -> Option<Notice> {
        let Some((due, wait)) = self.removals.standing(uid) else {
            return self.countdowns.countdown_notice(uid);
        };
        // The replacements tell of their own wait.
        let is_replacing =
            matches!(wait, Wait::Delayed { delay, .. } if delay.control == Control::Replacement);
        Some(due.notice(wait.notice_kind().filter(|_| !is_replacing)?))
    }
}
