//! Leader election on a Lease, as a state machine with no I/O and no clock of its own.
//!
//! The leader acts for `renew_deadline` from when it *sent* its last successful renewal. Another
//! replica takes over only `lease_duration` after it *saw* that renewal. Each counts on its own
//! monotonic clock, so the two cannot overlap, whatever the wall clocks say.
//!
//! The crates for this either do not fit this `kube`, or stay leader when they are cut off.

use std::time::Duration;

use crate::model::Moment;

/// Which Lease to contend for.
#[derive(Clone, Debug)]
pub struct ElectionSettings {
    /// `None` means the pod's own, or that of the kubeconfig's context.
    pub namespace: Option<String>,
    pub name: String,
    /// This replica's, if that is not its host's name.
    pub pod: Option<String>,
    pub timings: Timings,
}

/// The three periods, each shorter than the one before.
#[derive(Clone, Copy, Debug)]
pub struct Timings {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// What a Lease says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub holder: Option<String>,
    pub duration: Duration,
    /// Differs after each renewal. It is only compared, never read as a time.
    pub renewal: String,
}

/// A Lease. `T` is whatever a write needs in order to replace exactly this version of it.
#[derive(Clone, Debug)]
pub struct Lease<T> {
    pub record: Record,
    pub object: T,
}

/// A call to make now. Each must be answered with [`Election::finish`].
#[derive(Clone, Debug)]
pub enum LeaseCall<T> {
    Read,
    /// Takes or renews this version of the Lease; with `None`, creates it.
    Claim(Option<T>),
    Release(T),
}

/// What came of a [`LeaseCall`].
#[derive(Clone, Debug)]
pub enum LeaseReply<T> {
    /// `None` if there is no Lease.
    Read(Option<Lease<T>>),
    Written(Lease<T>),
    /// Someone else wrote first.
    Conflict,
    Failed,
}

/// One replica's part in the election.
pub struct Election<T> {
    identity: String,
    timings: Timings,
    /// The last record seen, and when it was first seen.
    observed: Option<(Record, Moment)>,
    leads_until: Moment,
    next: LeaseCall<T>,
    next_at: Moment,
    /// When the call in flight was sent.
    sent: Option<Moment>,
    /// A claim has been sent since another holder was last seen, so the Lease may be ours.
    may_hold: bool,
    resigning: bool,
}

impl<T> Election<T> {
    pub fn new(identity: String, timings: Timings) -> Self {
        Self {
            identity,
            timings,
            observed: None,
            leads_until: Moment::LONG_AGO,
            next: LeaseCall::Read,
            next_at: Moment::LONG_AGO,
            sent: None,
            may_hold: false,
            resigning: false,
        }
    }

    /// This replica may act before that moment, and not from then on.
    pub fn leads_until(&self) -> Moment {
        self.leads_until
    }

    /// The holder that was last seen.
    pub fn holder(&self) -> Option<&str> {
        self.observed.as_ref()?.0.holder.as_deref()
    }

    /// Stops leading for good, and frees the Lease so that nobody has to wait for it to expire.
    pub fn resign(&mut self) {
        self.resigning = true;
        self.leads_until = Moment::LONG_AGO;
        self.next_at = Moment::LONG_AGO;
    }

    pub fn has_resigned(&self) -> bool {
        self.resigning
    }

    /// Whether it has resigned and has no more calls to make.
    pub fn has_left(&self) -> bool {
        self.resigning && !self.may_hold
    }

    /// When [`Self::poll_call`] may have something next.
    pub fn next_wake(&self) -> Moment {
        if self.sent.is_some() || self.has_left() { Moment::NEVER } else { self.next_at }
    }

    /// The next call to make. There is one at a time.
    pub fn poll_call(&mut self, now: Moment) -> Option<LeaseCall<T>> {
        if now < self.next_wake() {
            return None;
        }
        self.sent = Some(now);
        let call = match std::mem::replace(&mut self.next, LeaseCall::Read) {
            LeaseCall::Claim(Some(ours)) if self.resigning && self.is_ours() => {
                LeaseCall::Release(ours)
            }
            LeaseCall::Claim(_) if self.resigning => LeaseCall::Read,
            call => call,
        };
        self.may_hold |= matches!(call, LeaseCall::Claim(_));
        Some(call)
    }

    /// Takes the reply to the call in flight.
    pub fn finish(&mut self, reply: LeaseReply<T>, now: Moment) {
        let Some(sent) = self.sent.take() else {
            return;
        };
        self.next_at = sent + self.timings.retry_period;
        match reply {
            LeaseReply::Read(lease) => self.read(lease, now),
            LeaseReply::Written(lease) => {
                self.observe(lease.record, now);
                self.next = LeaseCall::Claim(Some(lease.object));
                if !self.resigning {
                    self.leads_until = sent + self.timings.renew_deadline;
                }
            }
            // A leader has little time to find out who that was.
            LeaseReply::Conflict if now < self.leads_until => self.next_at = now,
            LeaseReply::Conflict => {}
            // On the way out, one failure is enough: the Lease will expire by itself.
            LeaseReply::Failed => self.may_hold &= !self.resigning,
        }
        if self.resigning {
            self.next_at = now;
        }
    }

    fn read(&mut self, lease: Option<Lease<T>>, now: Moment) {
        // A Lease that was deleted does not tell its holder so, and is waited out like any other.
        self.may_hold &= lease.is_some();
        let object = lease.map(|lease| {
            self.observe(lease.record, now);
            lease.object
        });
        let free_at = match &self.observed {
            Some((record, seen)) if record.holder.is_some() && !self.is_ours() => {
                *seen + record.duration
            }
            _ => now,
        };
        if free_at <= now {
            self.next = LeaseCall::Claim(object);
            self.next_at = now;
        } else {
            self.next_at = self.next_at.min(free_at);
        }
    }

    fn observe(&mut self, record: Record, now: Moment) {
        if self.observed.as_ref().is_none_or(|(last, _)| *last != record) {
            self.observed = Some((record, now));
        }
        if !self.is_ours() {
            self.leads_until = Moment::LONG_AGO;
            self.may_hold = false;
        }
    }

    fn is_ours(&self) -> bool {
        self.holder() == Some(&self.identity)
    }
}

#[cfg(test)]
pub mod tests;
