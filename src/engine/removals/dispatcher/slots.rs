//! The calls in flight: how many there may be, whose they are, and which have stalled.
//!
//! The retries of each class get at most half the slots. Urgent calls that are slow leave a quarter to
//! planned ones. A stalled call is abandoned, and retried later, when an urgent removal or a namespace with
//! fewer slots needs its slot. Keeping slots in reserve instead would slow a storm in one healthy namespace.

use std::{
    cmp::Ordering,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use crate::{
    engine::{
        Failure, FailureKind, PodCall,
        priority::{ByClass, CallPriority, Class},
        throttle::{Throttle, Throttles, TimeOuts},
    },
    model::{Moment, Uid},
};

/// A call that takes this long has stalled, unless it has a short time limit anyway.
const STALL: Duration = Duration::from_secs(2);

/// A call that takes this long is slow.
const SLOW: Duration = Duration::from_secs(1);

/// A namespace whose last call was slow counts as slow for this long, or until one is quick.
const SLOW_FOR: Duration = Duration::from_secs(120);

/// The slots that a namespace has, and when it last got one.
pub type Share = (usize, Moment);

/// A namespace's urgent removals are counted apart from its planned ones.
type TenantKey = (Class, Arc<str>);

pub struct Slots {
    most: usize,
    throttles: ByClass<Throttles>,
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
    priority: CallPriority,
    tenant: TenantKey,
    sent: Moment,
    stalls_at: Moment,
    /// When its pod got in line, if the call has a time limit.
    hurried_since: Option<Moment>,
    /// Its pod's removal has become urgent since it was sent.
    superseded: bool,
}

struct Tenant {
    in_flight: usize,
    last_sent: Moment,
    /// Its last call with no time limit was slow. Those with one cannot keep a slot for long.
    slow: bool,
}

impl Slots {
    pub fn new(most: usize) -> Self {
        let throttles =
            || Throttles { all: Throttle::new(most), retries: Throttle::new(most.div_ceil(2)) };
        Self {
            most,
            throttles: ByClass { urgent: throttles(), planned: throttles() },
            time_outs: TimeOuts::default(),
            calls: HashMap::new(),
            young: BTreeSet::new(),
            stalled: BTreeSet::new(),
            tenants: HashMap::new(),
            abandoned: None,
        }
    }

    pub fn are_all_taken(&self) -> bool {
        self.throttles.urgent.all.in_flight() + self.throttles.planned.all.in_flight() >= self.most
    }

    pub fn has_room_in(&self, priority: CallPriority) -> bool {
        let throttles = &self.throttles[priority.class];
        throttles.all.has_room() && (!priority.is_retry || throttles.has_room_for_retry())
    }

    /// The namespace's share, if it is slow, or has three quarters of its line's slots and would begin on
    /// another pod. While a call has stalled, any other may too, and the slots are shared evenly.
    pub fn overuse(
        &self,
        priority: CallPriority,
        namespace: &Arc<str>,
        continued: bool,
    ) -> Option<Share> {
        let tenant = self.tenants.get(&(priority.class, namespace.clone()))?;
        let Throttles { all, retries } = &self.throttles[priority.class];
        let window = if priority.is_retry { retries } else { all }.window();
        let has_most = !continued && tenant.in_flight >= window - window / 4;
        (tenant.slow || !self.stalled.is_empty() || has_most)
            .then_some((tenant.in_flight, tenant.last_sent))
    }

    pub fn is_slow(&self, class: Class, namespace: &Arc<str>) -> bool {
        self.tenants.get(&(class, namespace.clone())).is_some_and(|it| it.slow)
    }

    /// How the slots of the slow namespaces' urgent removals compare with three quarters of all. Beyond
    /// that they do not go before planned removals.
    pub fn slow_urgent_calls(&self) -> Ordering {
        let is_slow = |call: &&InFlight| {
            call.priority.class == Class::Urgent && self.is_slow(Class::Urgent, &call.tenant.1)
        };
        self.calls.values().filter(is_slow).count().cmp(&(self.most - self.most / 4))
    }

    pub fn hurried_since(&self) -> impl Iterator<Item = Moment> {
        self.calls.values().filter_map(|it| it.hurried_since)
    }

    pub fn pod_call_sent(&mut self, call: &PodCall, now: Moment) {
        self.take(call.priority);
        let (uid, tenant) = (&call.pod.uid, (call.priority.class, call.pod.namespace.clone()));
        let new = Tenant { in_flight: 0, last_sent: now, slow: false };
        let share = self.tenants.entry(tenant.clone()).or_insert(new);
        (share.in_flight, share.last_sent) = (share.in_flight + 1, now);
        let stalls_at = if call.is_dispensable() { Moment::NEVER } else { now + STALL };
        let hurried_since = call.is_dispensable().then_some(call.queue_key.since);
        self.young.insert((stalls_at, uid.clone()));
        self.calls.insert(
            uid.clone(),
            InFlight {
                priority: call.priority,
                tenant,
                sent: now,
                stalls_at,
                hurried_since,
                superseded: false,
            },
        );
    }

    /// Returns whether the call was slow.
    pub fn pod_call_ended(
        &mut self,
        call: &PodCall,
        failure: Option<&Failure>,
        now: Moment,
    ) -> bool {
        self.free(call.priority, Some(&call.pod.namespace), failure, now);
        self.abandoned.take_if(|it| *it == call.pod.uid);
        let Some((uid, InFlight { tenant, sent, stalls_at, .. })) =
            self.calls.remove_entry(&call.pod.uid)
        else {
            return false;
        };
        let was_slow = now.since(sent) >= SLOW;
        let key = (stalls_at, uid);
        self.young.remove(&key);
        self.stalled.remove(&key);
        if let Some(share) = self.tenants.get_mut(&tenant) {
            share.in_flight -= 1;
            if !call.is_dispensable() {
                share.slow = was_slow;
            }
            if share.in_flight == 0 && !share.slow {
                self.tenants.remove(&tenant);
            }
        }
        if was_slow {
            self.forget_idle(now);
        }
        was_slow
    }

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

    /// A stalled call whose slot would let a pod of `namespace` go in `priority`, and is owed to it.
    ///
    /// Between an urgent and a planned removal, [`Self::slow_urgent_calls`] decides. Otherwise the
    /// other namespace must have so many more that it does not claim the slot back.
    pub fn victim_for(&self, priority: CallPriority, namespace: &Arc<str>) -> Option<Uid> {
        if self.has_room_in(priority) && !self.are_all_taken() {
            return None;
        }
        let load = |tenant: &TenantKey| self.tenants.get(tenant).map_or(0, |it| it.in_flight);
        let own = (priority.class, namespace.clone());
        let (is_quick, slow_urgent_calls) =
            (!self.is_slow(priority.class, namespace), self.slow_urgent_calls());
        let margin = if priority.class == Class::Urgent && is_quick { 1 } else { 2 };
        let is_owed = |call: &InFlight| match (priority.class, call.priority.class) {
            (Class::Urgent, Class::Planned) => is_quick || slow_urgent_calls.is_lt(),
            (Class::Planned, Class::Urgent) => slow_urgent_calls.is_gt(),
            _ => load(&call.tenant) >= load(&own) + margin,
        };
        let throttles = &self.throttles[priority.class];
        let makes_room = |call: &InFlight| {
            if priority.is_retry && !throttles.has_room_for_retry() {
                return call.priority == priority;
            }
            throttles.all.has_room() || call.priority.class == priority.class
        };
        let victims = self.stalled_calls().filter(|(_, call)| is_owed(call) && makes_room(call));
        let victim = victims
            .max_by_key(|(_, call)| (call.priority.class == Class::Planned, load(&call.tenant)));
        victim.map(|(uid, _)| uid.clone())
    }

    pub fn abandon(&mut self, uid: &Uid) {
        self.abandoned = Some(uid.clone());
    }

    /// Notes the calls that have stalled, and ends the pauses that a 429 began.
    pub fn advance(&mut self, now: Moment) {
        for class in Class::ALL {
            let Throttles { all, retries } = &mut self.throttles[class];
            all.advance(now);
            retries.advance(now);
        }
        while self.young.first().is_some_and(|(at, _)| *at <= now)
            && let Some((at, uid)) = self.young.pop_first()
        {
            self.forget_idle(now);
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
        [&self.throttles.urgent, &self.throttles.planned]
            .into_iter()
            .flat_map(|it| [&it.all, &it.retries])
            .map(Throttle::next_wake)
            .fold(stall, Moment::min)
    }

    pub fn take(&mut self, priority: CallPriority) {
        self.throttles[priority.class].each(priority).for_each(Throttle::sent);
    }

    fn forget_idle(&mut self, now: Moment) {
        self.tenants.retain(|_, it| it.in_flight > 0 || now.since(it.last_sent) < SLOW_FOR);
    }

    fn stalled_calls(&self) -> impl Iterator<Item = (&Uid, &InFlight)> {
        self.stalled.iter().filter_map(|(_, uid)| self.calls.get_key_value(uid))
    }

    /// A read of a node has no `namespace`.
    pub fn free(
        &mut self,
        priority: CallPriority,
        namespace: Option<&Arc<str>>,
        failure: Option<&Failure>,
        now: Moment,
    ) {
        let throttles = &mut self.throttles[priority.class];
        throttles.each(priority).for_each(Throttle::ended);
        let own = if priority.is_retry { &mut throttles.retries } else { &mut throttles.all };
        match failure.map(|it| (it.kind, it.retry_after)) {
            None | Some((FailureKind::Denied, _)) => {
                throttles.each(priority).for_each(Throttle::answered);
            }
            Some((FailureKind::Overloaded, retry_after)) => own.overloaded(retry_after, now),
            Some((FailureKind::TimedOut, _)) if self.time_outs.mean_overload(namespace, now) => {
                own.narrow();
            }
            Some(_) => {}
        }
    }
}
