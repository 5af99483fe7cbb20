//! Takes part in the election, and says whether this replica may act.

use std::time::Duration;

use tokio::{
    sync::watch,
    task::{JoinError, JoinSet},
};
use tracing::{info, warn};

use crate::{
    engine::{
        Role,
        election::{Election, ElectionSettings, LeaseReply},
    },
    k8s::{Api, ApiError, LeaseClient, LeaseGuard, LeaseObject},
    model::Moment,
    process::{clock::Clock, logging::LogLimiter},
};

/// Whether this replica leads. With no election, it does for ever.
pub struct Leadership {
    contest: Option<Contest>,
    clock: Clock,
    lease_guard: watch::Sender<Moment>,
    /// The role at the last [`Self::role`].
    was_leader: bool,
}

struct Contest {
    election: Election<LeaseObject>,
    client: LeaseClient,
    call: JoinSet<Result<LeaseReply<LeaseObject>, ApiError>>,
    log_limiter: LogLimiter,
}

impl Leadership {
    pub fn new(settings: Option<ElectionSettings>, api: &Api, clock: Clock) -> Self {
        let contest = settings.map(|settings| Contest::new(settings, api));
        let until = if contest.is_some() { Moment::LONG_AGO } else { Moment::NEVER };
        let lease_guard = watch::Sender::new(until);
        Self { was_leader: false, contest, clock, lease_guard }
    }

    /// For calls that must be abandoned if the leadership runs out while they are in flight.
    pub fn lease_guard(&self) -> LeaseGuard {
        LeaseGuard { until: self.lease_guard.subscribe(), clock: self.clock }
    }

    /// Logs any change of role since the last call.
    pub fn role(&mut self) -> Role {
        let leads = self.is_leader();
        let changed = std::mem::replace(&mut self.was_leader, leads) != leads;
        if let Some(contest) = self.contest.as_ref().filter(|_| changed) {
            contest.log_change(leads);
        }
        if leads { Role::Leader } else { Role::Standby }
    }

    /// Reads the clock, so the answer is right even straight after the process was frozen.
    fn is_leader(&self) -> bool {
        let leads = |contest: &Contest| self.clock.moment() < contest.election.leads_until();
        self.contest.as_ref().is_none_or(leads)
    }

    /// Makes any call that is due, and returns how long it may be left alone.
    ///
    /// A replica that is not `fit` to act neither takes nor renews the Lease, so another can.
    pub fn campaign(&mut self, fit: bool) -> Duration {
        let now = self.clock.moment();
        let Some(contest) = &mut self.contest else {
            return Duration::MAX;
        };

        if !fit && !contest.election.has_resigned() {
            return Duration::MAX;
        }
        if let Some(call) = contest.election.poll_call(now) {
            contest.call.spawn(contest.client.clone().perform(call));
        }
        contest.election.next_wake().since(now)
    }

    /// Waits for the reply to the call in flight, and takes it in. Cancelling loses nothing.
    pub async fn reply(&mut self) -> Option<Result<(), JoinError>> {
        let contest = self.contest.as_mut()?;
        let result = match contest.call.join_next().await? {
            Ok(result) => result,
            Err(crash) => return Some(Err(crash)),
        };
        if let Err(error) = &result
            && contest.log_limiter.allow()
        {
            warn!(lease = contest.lease(), cause = error.to_string(), "cannot reach the Lease");
        }
        let holder = contest.election.holder().map(str::to_owned);
        contest.election.finish(result.unwrap_or(LeaseReply::Failed), self.clock.moment());
        let other = |new: &&str| Some(*new) != holder.as_deref() && *new != contest.client.identity;
        if let Some(leader) = contest.election.holder().filter(other) {
            info!(lease = contest.lease(), leader, "standing by");
        }
        if !contest.election.has_resigned() {
            self.lease_guard.send_replace(contest.election.leads_until());
        }
        Some(Ok(()))
    }

    /// Begins no more calls, and frees the Lease. The calls in flight may still finish.
    pub fn resign(&mut self) {
        if self.is_leader() {
            self.lease_guard.send_replace(Moment::NEVER);
        }
        if let Some(contest) = &mut self.contest {
            contest.election.resign();
        }
    }

    /// Whether, having resigned, it has nothing left to do.
    pub fn has_left(&self) -> bool {
        self.contest.as_ref().is_none_or(|it| it.election.has_left())
    }
}

impl Contest {
    fn new(settings: ElectionSettings, api: &Api) -> Self {
        // The suffix tells a restarted container from its former self.
        let host = || hostname::get().unwrap_or_default().display().to_string();
        let identity = format!("{}_{:016x}", settings.pod.unwrap_or_else(host), fastrand::u64(..));
        Self {
            election: Election::new(identity.clone(), settings.timings),
            client: LeaseClient {
                // One call that hangs must leave time for another.
                api: api.within(settings.timings.renew_deadline / 2),
                namespace: settings.namespace.unwrap_or_else(|| api.namespace().to_owned()),
                name: settings.name,
                identity,
                duration: settings.timings.lease_duration,
            },
            call: JoinSet::new(),
            log_limiter: LogLimiter::default(),
        }
    }

    fn lease(&self) -> String {
        format!("{}/{}", self.client.namespace, self.client.name)
    }

    fn log_change(&self, leads: bool) {
        if leads {
            info!(lease = self.lease(), identity = self.client.identity, "became the leader");
        } else if self.election.has_resigned() {
            info!(lease = self.lease(), "resigned");
        } else {
            warn!(lease = self.lease(), "lost the leadership");
        }
    }
}
