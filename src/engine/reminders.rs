//! Tells again of a long countdown, hold or delay, since the API server lets an Event expire.
//!
//! It stands beside the engine, whose timers would otherwise never run out in a plan.

use std::{collections::VecDeque, time::Duration};

use super::{Control, Engine, NoticeKind, PodNotice, wheel::Wheel};
use crate::model::{Moment, Uid};

/// Countdowns begin in storms, and their renewals must not come as one.
const PER_SECOND: usize = 50;

pub struct Reminders {
    /// `None` for never.
    period: Option<Duration>,
    timers: Wheel<Uid>,
    line: VecDeque<Uid>,
    next_batch: Moment,
}

impl Reminders {
    pub fn new(period: Option<Duration>) -> Self {
        Self { period, timers: Wheel::default(), line: VecDeque::new(), next_batch: Moment::START }
    }

    /// Takes a notice that is being told. A countdown that ends within the period costs no memory.
    pub fn note(&mut self, notice: &PodNotice, now: Moment) {
        let end = match &notice.kind {
            NoticeKind::Scheduled => notice.due_time.at,
            // These can outlast the end that was announced.
            NoticeKind::Held { .. } | NoticeKind::Delayed(_) | NoticeKind::Blocked(_) => {
                Moment::NEVER
            }
            NoticeKind::Cancelled | NoticeKind::Removed(_) => now,
            NoticeKind::Denied { .. } | NoticeKind::Ignored | NoticeKind::UnknownToleration => {
                return;
            }
        };
        match self.period.map(|it| now + it).filter(|&at| at < end) {
            Some(at) => self.timers.set(notice.pod.uid.clone(), at),
            None => self.timers.cancel(&notice.pod.uid),
        }
    }

    /// The notices that are to be told again by now, as things stand.
    pub fn due(&mut self, engine: &Engine, now: Moment) -> Vec<PodNotice> {
        self.line.extend(self.timers.expire(now));
        if self.line.is_empty() || now < self.next_batch {
            return Vec::new();
        }
        self.next_batch = now + Duration::from_secs(1);
        let batch = self.line.drain(..self.line.len().min(PER_SECOND));
        let notices = batch.filter_map(|uid| engine.outlook(&uid)?.notice());
        let notices: Vec<_> = notices.filter(|it| !is_about_replacement(it)).collect();
        for notice in &notices {
            self.note(notice, now);
        }
        notices
    }
}

/// The replacements tell of their own wait.
fn is_about_replacement(notice: &PodNotice) -> bool {
    matches!(notice.kind, NoticeKind::Delayed(delay) if delay.control == Control::Replacement)
}
