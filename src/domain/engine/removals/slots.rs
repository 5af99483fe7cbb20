//! The calls in flight: how many there may be, whose they are, and which have stalled.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use super::{
    queue::Lane,
    throttle::{Throttle, TimeOuts},
};
use crate::domain::{
    engine::{Failure, FailureKind, PodCall},
    model::{Moment, Uid},
};

/// A call that takes this long has stalled, unless it has a short time limit anyway.
const STALL: Duration = Duration::from_secs(2);

/// A namespace whose last call stalled counts as slow for this long, or until one is quick.
const SLOW_FOR: Duration = Duration::from_secs(120);

/// The slots that a namespace has, and when it last got one.
pub type Usage = (usize, Moment);

/// A namespace's failovers are counted apart from its planned removals.
type TenantKey = (bool, Arc<str>);

pub struct Slots {
    most: usize,
    /// Each lane has its own, so that a 429 to a retry does not delay a first attempt.
    throttles: [Throttle; Lane::ALL.len()],
    time_outs: TimeOuts,
    /// The calls on pods. A read of a node is no namespace's, and only takes a slot.
    calls: HashMap<Uid, InFlight>,
    /// Those of `calls` that may yet stall, and those that have, by when they do.
    young: BTreeSet<(Moment, Uid)>,
    stalled: BTreeSet<(Moment, Uid)>,
    tenants: HashMap<TenantKey, Tenant>,
    /// One call is given up at a time, as its slot may be all that was needed.
    abandoned: Option<Uid>,
}

struct InFlight {
    lane: Lane,
    tenant: TenantKey,
    stalls_at: Moment,
    /// Its pod's node has died since it was sent.
    superseded: bool,
}

struct Tenant {
    in_flight: usize,
    last_sent: Moment,
    slow: bool,
}

impl Slots {
    pub fn new(most: usize) -> Self {
        let throttle = |lane: Lane| Throttle::new(if lane.retry { most.div_ceil(2) } else { most });
        Self {
            most,
            throttles: Lane::ALL.map(throttle),
            time_outs: TimeOuts::default(),
            calls: HashMap::new(),
            young: BTreeSet::new(),
            stalled: BTreeSet::new(),
            tenants: HashMap::new(),
            abandoned: None,
        }
    }

    pub fn are_all_taken(&self) -> bool {
        self.throttles.iter().map(Throttle::in_flight).sum::<usize>() >= self.most
    }

    pub fn has_room_in(&self, lane: Lane) -> bool {
        self.throttles[lane.index()].has_room(0)
    }

    /// The namespace's usage, if it is slow or has three quarters of the lane. While a call has
    /// stalled, any other may too, and the slots are shared evenly.
    pub fn overuse(&self, lane: Lane, namespace: &Arc<str>) -> Option<Usage> {
        let tenant = self.tenants.get(&(lane.failover, namespace.clone()))?;
        let window = self.throttles[lane.index()].window();
        (tenant.slow || !self.stalled.is_empty() || tenant.in_flight >= window - window / 4)
            .then_some((tenant.in_flight, tenant.last_sent))
    }

    pub fn node_read_sent(&mut self, lane: Lane) {
        self.throttles[lane.index()].sent();
    }

    pub fn pod_call_sent(&mut self, call: &PodCall, now: Moment) {
        self.throttles[call.lane.index()].sent();
        let (uid, tenant) = (&call.pod.uid, (call.lane.failover, call.pod.namespace.clone()));
        let new = Tenant { in_flight: 0, last_sent: now, slow: false };
        let usage = self.tenants.entry(tenant.clone()).or_insert(new);
        (usage.in_flight, usage.last_sent) = (usage.in_flight + 1, now);
        let stalls_at = if call.time_limit.is_some() { Moment::NEVER } else { now + STALL };
        self.young.insert((stalls_at, uid.clone()));
        self.calls.insert(
            uid.clone(),
            InFlight { lane: call.lane, tenant, stalls_at, superseded: false },
        );
    }

    pub fn node_read_ended(&mut self, lane: Lane, failure: Option<&Failure>, now: Moment) {
        self.free(lane, None, failure, now);
    }

    pub fn pod_call_ended(&mut self, call: &PodCall, failure: Option<&Failure>, now: Moment) {
        self.free(call.lane, Some(&call.pod.namespace), failure, now);
        self.abandoned.take_if(|it| *it == call.pod.uid);
        let Some((uid, InFlight { tenant, stalls_at, .. })) =
            self.calls.remove_entry(&call.pod.uid)
        else {
            return;
        };
        let key = (stalls_at, uid);
        self.young.remove(&key);
        self.stalled.remove(&key);
        if let Some(usage) = self.tenants.get_mut(&tenant) {
            usage.in_flight -= 1;
            if stalls_at < Moment::NEVER {
                usage.slow = stalls_at <= now;
            }
            if usage.in_flight == 0 && !usage.slow {
                self.tenants.remove(&tenant);
            }
        }
    }

    /// The pod's node has died, so its call in flight is not to be waited for for long.
    pub fn supersede(&mut self, uid: &Uid) {
        if let Some(call) = self.calls.get_mut(uid) {
            call.superseded = true;
        }
    }

    pub fn may_abandon(&self) -> bool {
        !self.stalled.is_empty() && self.abandoned.is_none()
    }

    pub fn superseded(&self) -> Option<Uid> {
        self.stalled_calls().find(|(_, call)| call.superseded).map(|(uid, _)| uid.clone())
    }

    /// A stalled call whose slot would let a pod of `namespace` go in `lane`, and is owed to it.
    ///
    /// A failover is owed any planned removal's slot. Otherwise the other namespace must have
    /// so many more that it does not claim the slot back.
    pub fn victim_for(&self, lane: Lane, namespace: &Arc<str>) -> Option<Uid> {
        let throttle = &self.throttles[lane.index()];
        if self.has_room_in(lane) && !self.are_all_taken() {
            return None;
        }
        let load = |tenant: &TenantKey| self.tenants.get(tenant).map_or(0, |it| it.in_flight);
        let own = (lane.failover, namespace.clone());
        let is_quick = self.tenants.get(&own).is_none_or(|it| !it.slow);
        let margin = if lane.failover && is_quick { 1 } else { 2 };
        let is_owed = |call: &InFlight| match (lane.failover, call.lane.failover) {
            (true, false) => true,
            (false, true) => false,
            _ => load(&call.tenant) >= load(&own) + margin,
        };
        let makes_room = |call: &InFlight| throttle.has_room(usize::from(call.lane == lane));
        let victims = self.stalled_calls().filter(|(_, call)| is_owed(call) && makes_room(call));
        let victim = victims.max_by_key(|(_, call)| (!call.lane.failover, load(&call.tenant)));
        victim.map(|(uid, _)| uid.clone())
    }

    pub fn abandon(&mut self, uid: &Uid) {
        self.abandoned = Some(uid.clone());
    }

    /// Notes the calls that have stalled, and ends the pauses that a 429 began.
    pub fn advance(&mut self, now: Moment) {
        self.throttles.iter_mut().for_each(|it| it.advance(now));
        while self.young.first().is_some_and(|(at, _)| *at <= now)
            && let Some((at, uid)) = self.young.pop_first()
        {
            self.tenants.retain(|_, it| it.in_flight > 0 || now.since(it.last_sent) < SLOW_FOR);
            if let Some(tenant) =
                self.calls.get(&uid).and_then(|it| self.tenants.get_mut(&it.tenant))
            {
                tenant.slow = true;
            }
            self.stalled.insert((at, uid));
        }
    }

    pub fn next_wake(&self) -> Moment {
        let stall = self.young.first().map_or(Moment::NEVER, |(at, _)| *at);
        self.throttles.iter().map(Throttle::next_wake).fold(stall, Moment::min)
    }

    fn stalled_calls(&self) -> impl Iterator<Item = (&Uid, &InFlight)> {
        self.stalled.iter().filter_map(|(_, uid)| self.calls.get_key_value(uid))
    }

    fn free(
        &mut self,
        lane: Lane,
        namespace: Option<&Arc<str>>,
        failure: Option<&Failure>,
        now: Moment,
    ) {
        let throttle = &mut self.throttles[lane.index()];
        throttle.ended();
        match failure.map(|it| (it.kind, it.retry_after)) {
            None | Some((FailureKind::Denied, _)) => throttle.answered(),
            Some((FailureKind::Overloaded, retry_after)) => throttle.overloaded(retry_after, now),
            Some((FailureKind::TimedOut, _)) if self.time_outs.mean_overload(namespace, now) => {
                throttle.narrow();
            }
            Some(_) => {}
        }
    }
}
