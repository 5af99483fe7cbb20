//! Which call comes next, and what follows from its answer.

use std::{sync::Arc, time::Duration};

use super::{
    Answer, Reason, ReplacementCall, ReplacementStep, Replacements,
    course::{Course, View},
    group::{Group, Knowledge},
    member::{Calls, Member},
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
            let key = self.line.next()?;
            self.review(&key, view, now.moment);
            let spacing = self.poll_spacing();
            let Some(group) = self.groups.get_mut(&key) else {
                continue;
            };
            let call = group.pod_call(now).or_else(|| {
                let replica_set = group
                    .replica_set
                    .clone()
                    .filter(|_| group.next_survey(spacing) <= now.moment)?;
                (group.surveys.in_flight, group.doubted_in_flight, group.gained) =
                    (true, false, None);
                let versions = group.members.values().map(|it| it.pod.version);
                let (namespace, not_older_than) =
                    (group.namespace.clone(), versions.fold(position, Ord::max));
                Some(ReplacementCall::Survey { namespace, replica_set, not_older_than })
            });
            if call.is_some() {
                self.line.sent(&group.namespace);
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
            ReplacementCall::Survey { namespace, replica_set, .. } => {
                self.line.ended(namespace);
                if let Some(group) = self.groups.get_mut(&replica_set.uid) {
                    group.surveys.ended(&answer, &mut self.backoff, now.moment);
                    group.surveyed(answer, now);
                    self.changed.insert(replica_set.uid.clone());
                }
            }
            ReplacementCall::Pod(pod, step) => {
                self.line.ended(&pod.namespace);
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
        if let Answer::Probed { refused } = answer {
            member.probed = Some((now, *refused));
        }
        if matches!(step, ReplacementStep::Detach { .. }) {
            member.contended = matches!(answer, Answer::Stale);
            if !went_through {
                group.doubt();
            }
        }
    }
}

impl Group {
    /// The member whose course takes a call now.
    pub fn caller(&self, now: Moment) -> Option<&Member> {
        let calls = |it: &&Member| {
            matches!(it.course, Course::Probe | Course::Detach | Course::Reattach(_))
        };
        self.members.values().filter(calls).find(|it| it.calls.may_send(now))
    }

    fn pod_call(&mut self, now: Now) -> Option<ReplacementCall> {
        let pod: Arc<Pod> = self.caller(now.moment)?.pod.clone();
        let member = self.members.get_mut(&pod.uid)?;
        let step = match &member.course {
            Course::Detach => ReplacementStep::Detach {
                hash: self.knowledge.replicas()?.labels_of(&pod.uid)?.get(HASH_LABEL)?.into(),
                at: member.detach_stamp(now),
                precondition: if member.contended {
                    Precondition::Uid
                } else {
                    Precondition::UidAndVersion
                },
            },
            Course::Reattach(reason) => {
                member.detached.as_mut()?.put_back_for = Some(reason.clone());
                let timed_out = *reason == Reason::Obstacle(Obstacle::TimedOut);
                ReplacementStep::Reattach { timed_out: timed_out.then_some(now.wall) }
            }
            _ => ReplacementStep::Probe,
        };
        (member.calls.in_flight, member.calls.denied, member.step) =
            (true, None, Some(step.clone()));
        Some(ReplacementCall::Pod(pod, step))
    }

    fn surveyed(&mut self, answer: Answer, now: Now) {
        let events = std::mem::take(&mut self.events);
        self.knowledge = match (answer, &self.surveys.denied) {
            (Answer::Surveyed(survey), _) => {
                let mut replicas = Replicas::new(*survey, now);
                replicas.stale = self.doubted_in_flight;
                Knowledge::Replicas(Box::new(replicas))
            }
            (Answer::Gone, _) => Knowledge::Obstacle(Obstacle::NoDeployment),
            // An API server that is starting can deny anything for a moment.
            (_, Some(_)) if self.surveys.failures == 1 && self.knowledge.replicas().is_some() => {
                self.surveys.retry_at = Some(now.moment + SECOND_ASKING);
                return self.doubt();
            }
            (_, Some(cause)) => Knowledge::Obstacle(Obstacle::Denied(cause.clone())),
            (_, None) => return self.doubt(),
        };
        (self.surveyed, self.gained) = (now.moment, None);
        for event in &events {
            self.observe(event, now.moment);
        }
        if let Knowledge::Replicas(replicas) = &mut self.knowledge {
            self.members.values().filter(|it| it.left).for_each(|it| replicas.forget(&it.pod.uid));
        }
    }
}

impl Calls {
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
