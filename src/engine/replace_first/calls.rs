//! Which call comes next, and what follows from its answer.

use std::{sync::Arc, time::Duration};

use super::{
    Answer, Reason, ReplacementCall, ReplacementStep, Replacements,
    group::{Observed, ReplicaSetGroup},
    member::{CallHistory, Member},
    reconcile::{Action, View},
    replicas::Replicas,
};
use crate::{
    engine::{Backoff, FailureKind, Obstacle, PodEvent, Precondition},
    model::{HASH_LABEL, Moment, Now, Pod, Uid},
};

/// A denial lasts until someone changes a rule.
const DENIED_RETRY: Duration = Duration::from_mins(1);
const SECOND_ASKING: Duration = Duration::from_secs(5);

impl Replacements {
    /// The next call to make, if there is a slot for it.
    pub fn poll_call(&mut self, view: &View, now: Now) -> Option<ReplacementCall> {
        self.clock = now;
        let position = view.lists.position();
        if self.search_wanted && self.searches.may_send(now.moment) {
            (self.search_wanted, self.searches.in_flight) = (false, true);
            let if_allowed = view.countdowns.policy().replacer().is_none();
            return Some(ReplacementCall::Search { not_older_than: position, if_allowed });
        }
        loop {
            let key = self.call_queue.next()?;
            self.review(&key, view, now.moment);
            let spacing = self.poll_spacing();
            let Some(group) = self.groups.get_mut(&key) else {
                continue;
            };
            let call = group.pod_call(now).or_else(|| {
                let replica_set =
                    group.replica_set.clone().filter(|_| group.next_read(spacing) <= now.moment)?;
                (group.reads.in_flight, group.doubted_in_flight, group.gained) =
                    (true, false, None);
                let versions = group.members.values().map(|it| it.pod.version);
                let (namespace, not_older_than) =
                    (group.namespace.clone(), versions.fold(position, Ord::max));
                Some(ReplacementCall::ReadWorkload { namespace, replica_set, not_older_than })
            });
            if call.is_some() {
                self.call_queue.sent(&group.namespace);
                self.changed.insert(key);
                return call;
            }
        }
    }

    pub fn finish(&mut self, call: &ReplacementCall, answer: Answer, now: Now) {
        match call {
            ReplacementCall::Search { .. } => {
                self.search_wanted |= !self.searches.ended(&answer, &mut self.backoff, now.moment);
                if let Answer::Found(pods) = answer {
                    for pod in pods {
                        self.observe(&PodEvent::Changed(pod), now);
                    }
                }
            }
            ReplacementCall::ReadWorkload { namespace, replica_set, .. } => {
                self.call_queue.ended(namespace);
                if let Some(group) = self.groups.get_mut(&replica_set.uid) {
                    group.reads.ended(&answer, &mut self.backoff, now.moment);
                    group.workload_read(answer, now);
                    self.changed.insert(replica_set.uid.clone());
                }
            }
            ReplacementCall::Pod(pod, step) => {
                self.call_queue.ended(&pod.namespace);
                self.pod_call_ended(&pod.uid, step, &answer, now.moment);
                match answer {
                    Answer::Patched(pod) if !pod.terminating => {
                        self.observe(&PodEvent::Changed(*pod), now);
                    }
                    Answer::Patched(_) | Answer::Gone => self.forget(pod, now.moment),
                    _ => {}
                }
            }
        }
    }

    fn pod_call_ended(&mut self, uid: &Uid, step: &ReplacementStep, answer: &Answer, now: Moment) {
        let Some((key, group)) =
            self.homes.get(uid).and_then(|key| Some((key, self.groups.get_mut(key)?)))
        else {
            return;
        };
        self.changed.insert(key.clone());
        let Some(member) = group.members.get_mut(uid) else {
            return;
        };
        member.step = None;
        let went_through = member.calls.ended(answer, &mut self.backoff, now);
        if let Answer::DryRunAnswered { refused } = answer {
            member.last_dry_run = Some((now, *refused));
        }
        if matches!(step, ReplacementStep::Detach { .. }) {
            member.contended = matches!(answer, Answer::Stale);
            if !went_through {
                group.doubt();
            }
        }
    }
}

impl ReplicaSetGroup {
    /// The member whose action takes a call now.
    pub fn caller(&self, now: Moment) -> Option<&Member> {
        let calls = |it: &&Member| {
            matches!(it.action, Action::DryRunEviction | Action::Detach | Action::Reattach(_))
        };
        self.members.values().filter(calls).find(|it| it.calls.may_send(now))
    }

    fn pod_call(&mut self, now: Now) -> Option<ReplacementCall> {
        let pod: Arc<Pod> = self.caller(now.moment)?.pod.clone();
        let member = self.members.get_mut(&pod.uid)?;
        let step = match &member.action {
            Action::Detach => ReplacementStep::Detach {
                hash: self.observed.replicas()?.labels_of(&pod.uid)?.get(HASH_LABEL)?.into(),
                at: member.detach_stamp(now),
                precondition: if member.contended {
                    Precondition::Uid
                } else {
                    Precondition::UidAndVersion
                },
            },
            Action::Reattach(reason) => {
                member.detached.as_mut()?.put_back_for = Some(reason.clone());
                let timed_out = *reason == Reason::Obstacle(Obstacle::TimedOut);
                ReplacementStep::Reattach { timed_out: timed_out.then_some(now.wall) }
            }
            _ => ReplacementStep::DryRunEviction,
        };
        (member.calls.in_flight, member.calls.denied, member.step) =
            (true, None, Some(step.clone()));
        Some(ReplacementCall::Pod(pod, step))
    }

    fn workload_read(&mut self, answer: Answer, now: Now) {
        let events = std::mem::take(&mut self.events);
        self.observed = match (answer, &self.reads.denied) {
            (Answer::WorkloadRead(read), _) => {
                let mut replicas = Replicas::new(*read, now);
                replicas.stale = self.doubted_in_flight;
                Observed::Replicas(Box::new(replicas))
            }
            (Answer::Gone, _) => Observed::Obstacle(Obstacle::NoDeployment),
            // An API server that is starting can deny anything for a moment.
            (_, Some(_)) if self.reads.failures == 1 && self.observed.replicas().is_some() => {
                self.reads.retry_at = Some(now.moment + SECOND_ASKING);
                return self.doubt();
            }
            (_, Some(cause)) => Observed::Obstacle(Obstacle::Denied(cause.clone())),
            (_, None) => return self.doubt(),
        };
        (self.read_at, self.gained) = (now.moment, None);
        for event in &events {
            self.observe(event, now.moment);
        }
        if let Observed::Replicas(replicas) = &mut self.observed {
            self.members.values().filter(|it| it.left).for_each(|it| replicas.forget(&it.pod.uid));
        }
    }
}

impl CallHistory {
    /// Returns whether the call went through.
    fn ended(&mut self, answer: &Answer, backoff: &mut Backoff, now: Moment) -> bool {
        let failures = std::mem::take(self).failures.saturating_add(1);
        let wait = match answer {
            Answer::Failed(failure) if failure.kind == FailureKind::Denied => {
                self.denied = Some(failure.cause.clone());
                DENIED_RETRY
            }
            Answer::Failed(failure) => backoff.after(failures, failure.retry_after),
            Answer::Stale => backoff.after(failures, None),
            _ => return true,
        };
        (self.failures, self.retry_at) = (failures, Some(now + wait));
        false
    }
}
