//! Pods that were refused wait in groups, and take turns to ask again.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::Duration,
};

use super::{queue::Rank, state::Refused};
use crate::domain::{
    engine::{Backoff, Refusal, pacer::Pacer, wheel::Wheel},
    model::{Moment, Pod, Uid},
};

/// The gap between probes stays under 5 s even with the node read that goes before each.
const PROBE_SOONEST: Duration = Duration::from_millis(3500);
const PROBE_LATEST: Duration = Duration::from_millis(4500);

/// All groups together probe no more often than this, however many budgets there are.
const PROBE_SPACING: Duration = Duration::from_millis(50);

/// What a group of pods waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Budget {
        namespace: Arc<str>,
        name: Arc<str>,
    },
    /// A refusal that names no budget says nothing about other pods, so this one waits alone.
    Alone(Uid),
}

impl Holder {
    pub fn of(refusal: &Refusal, pod: &Pod) -> Self {
        match refusal {
            Refusal::Budget(name) => {
                Self::Budget { namespace: pod.namespace.clone(), name: name.clone() }
            }
            Refusal::OptOut(_) | Refusal::Other(_) => Self::Alone(pod.uid.clone()),
        }
    }
}

/// The groups of refused pods, and when each probes next.
pub struct RefusalGroups {
    groups: HashMap<Holder, Group>,
    probes: Wheel<Holder>,
    /// The groups whose probe is due, and waits for `pacer`.
    ready: VecDeque<Holder>,
    pacer: Pacer,
    jitter: Backoff,
    probing: bool,
}

#[derive(Default)]
struct Group {
    /// Counts those that are out asking, too.
    members: usize,
    parked: BTreeSet<Rank>,
    last_release: Option<Moment>,
    /// The first in line, while its probe is out.
    prober: Option<Uid>,
    /// Who last gave a second opinion.
    rotation: Option<Rank>,
}

impl RefusalGroups {
    pub fn new(jitter: Backoff) -> Self {
        Self {
            groups: HashMap::new(),
            probes: Wheel::default(),
            ready: VecDeque::new(),
            pacer: Pacer::new(PROBE_SPACING),
            jitter,
            probing: true,
        }
    }

    pub fn stop_probing(&mut self) {
        self.probing = false;
    }

    pub fn join(&mut self, Refused { holder, refusal, at: now, .. }: &Refused) {
        // The watch shows the end of an opt-out, so there is nothing to ask.
        if matches!(refusal, Refusal::OptOut(_)) {
            return;
        }
        if self.probing && !self.groups.contains_key(holder) {
            self.schedule_probe(holder.clone(), *now);
        }
        self.groups.entry(holder.clone()).or_default().members += 1;
    }

    /// An empty group lasts until its next probe, so a member that is put back finds it as it was.
    pub fn leave(&mut self, Refused { holder, refusal, .. }: &Refused) {
        if let Some(group) = self.groups.get_mut(holder)
            && !matches!(refusal, Refusal::OptOut(_))
        {
            group.members -= 1;
        }
    }

    /// The members that are waiting for their turn.
    pub fn parked(&mut self, holder: &Holder) -> Option<&mut BTreeSet<Rank>> {
        self.groups.get_mut(holder).map(|group| &mut group.parked)
    }

    /// When the holder last let a pod go.
    pub fn last_release(&self, holder: &Holder) -> Option<Moment> {
        self.groups.get(holder)?.last_release
    }

    /// The holder let a pod go. Returns the member to send next.
    pub fn released(&mut self, holder: &Holder, now: Moment) -> Option<Uid> {
        let group = self.groups.get_mut(holder)?;
        group.last_release = Some(now);
        group.parked.first().map(|(_, uid)| uid.clone())
    }

    /// `refused` was refused again. If that was a probe, returns a member to ask as well.
    ///
    /// A budget can let one pod go and not another (an unready one, say), so the others take turns.
    pub fn second_opinion(&mut self, holder: &Holder, refused: &Uid, now: Moment) -> Option<Uid> {
        let group = self.groups.get_mut(holder)?;
        group.prober.take_if(|prober| prober == refused)?;
        let after = group.rotation.as_ref().map_or(Unbounded, Excluded);
        let next = group.parked.range((after, Unbounded)).next();
        group.rotation = next.or(group.parked.first()).cloned();
        let (_, uid) = group.rotation.clone()?;
        self.pacer.take(now);
        Some(uid)
    }

    /// The member that should probe now, if any.
    pub fn next_prober(&mut self, now: Moment) -> Option<Uid> {
        self.ready.extend(self.probes.expire(now));
        while self.pacer.next_turn() <= now {
            let holder = self.ready.pop_front()?;
            let Some(group) = self.groups.get_mut(&holder).filter(|it| it.members > 0) else {
                self.groups.remove(&holder);
                continue;
            };
            group.prober = group.parked.first().map(|(_, uid)| uid.clone());
            let prober = group.prober.clone();
            self.schedule_probe(holder, now);
            if prober.is_some() {
                self.pacer.take(now);
                return prober;
            }
        }
        None
    }

    pub fn next_wake(&self) -> Moment {
        let paced = if self.ready.is_empty() { Moment::NEVER } else { self.pacer.next_turn() };
        paced.min(self.probes.next_wake())
    }

    fn schedule_probe(&mut self, holder: Holder, now: Moment) {
        let wait = self.jitter.between(PROBE_SOONEST, PROBE_LATEST);
        self.probes.set(holder, now + wait);
    }
}
