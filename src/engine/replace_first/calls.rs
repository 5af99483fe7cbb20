//! Which call comes next, and what follows from its answer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Replacements,
    action::Action,
    group::WorkloadGroup,
    member::Member,
    notice::Reason,
    obstacle::Obstacle,
    reconcile::View,
    replicas::{Observed, Replicas},
};
use crate::{
    engine::{Answer, PodEvent, Precondition, ReadWorkload, ReplacementCall, ReplacementStep},
    model::{Detachment, HASH_LABEL, Moment, Now, Pod, ResourceVersion, Uid, WorkloadKey},
};

/// An API server that is starting can forbid anything for a moment, so a read is then tried once more.
const SECOND_ASKING: Duration = Duration::from_secs(5);

impl Replacements {
    /// The search for detached pods, if one is wanted. It only reads.
    pub fn poll_search(
        &mut self,
        position: ResourceVersion,
        now: Moment,
    ) -> Option<ReplacementCall> {
        (self.search_wanted && self.searches.may_send(now)).then(|| {
            (self.search_wanted, self.searches.in_flight) = (false, true);
            ReplacementCall::Search { not_older_than: position }
        })
    }

    /// The next call to make, if there is a slot for it.
    pub fn poll_call(&mut self, view: &View, now: Now) -> Option<ReplacementCall> {
        self.clock = now;
        let position = view.lists.position();
        if let Some(search) = self.poll_search(position, now.moment) {
            return Some(search);
        }
        loop {
            let key = self.call_queue.next()?;
            self.review(&key, view, now.moment);
            let spacing = self.poll_spacing();
            let Some(group) = self.groups.get_mut(&key) else {
                continue;
            };
            let wants_read = group.next_read(spacing) <= now.moment;
            let call = group
                .pod_call(view, now)
                .or_else(|| wants_read.then(|| group.read(&key, position)));
            if call.is_some() {
                self.call_queue.sent(&key.namespace);
                self.changed.insert(key);
                return call;
            }
        }
    }

    pub fn finish(&mut self, call: &ReplacementCall, answer: Answer, now: Now) {
        match call {
            ReplacementCall::Search { not_older_than } => {
                self.search_wanted |= !self.searches.ended(&answer, &mut self.retries, now.moment);
                if let Answer::Found(pods) = answer {
                    self.found(pods, *not_older_than, now);
                }
            }
            ReplacementCall::ReadWorkload(ReadWorkload { workload, not_older_than, .. }) => {
                self.call_queue.ended(&workload.namespace, &answer, now.moment);
                if let Some(group) = self.groups.get_mut(workload) {
                    group.reads.ended(&answer, &mut self.retries, now.moment);
                    group.workload_read(answer, now);
                    self.changed.insert(workload.clone());
                    for uid in group.orphans_that_have_gone(*not_older_than) {
                        self.take_member(&uid);
                    }
                }
            }
            ReplacementCall::Pod(pod, step) => {
                self.call_queue.ended(&pod.namespace, &answer, now.moment);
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

    /// These are all the pods that had the marker at `version`, or later.
    fn found(&mut self, pods: Vec<Pod>, version: ResourceVersion, now: Now) {
        let is_missing = |member: &&Member| {
            member.is_to_be_put_back()
                && member.pod.version <= version
                && member.pod.detachment.as_ref().is_some_and(|it| !it.is_half_undone)
                && pods.iter().all(|it| it.uid != member.pod.uid)
        };
        let members = self.groups.values().flat_map(|it| it.members.values());
        let missing: Vec<Uid> = members.filter(is_missing).map(|it| it.pod.uid.clone()).collect();
        for uid in &missing {
            self.take_member(uid);
        }
        // The list may be old by now, so the count of a workload's pods takes nothing from it.
        for pod in pods {
            if pod.terminating {
                self.forget(&pod, now.moment);
            } else {
                self.admit(&Arc::new(pod), now);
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
        let went_through = member.calls.ended(answer, &mut self.retries, now);
        match answer {
            Answer::DryRunAnswered { refused } => member.note_answer(*refused, now),
            Answer::Nodes(nodes) => {
                let set = group
                    .observed
                    .replicas()
                    .and_then(|it| it.workload.replica_set_of(&member.pod));
                let mut others = nodes.iter().filter(|it| it.name != member.pod.node);
                member.has_spare_node = set.map(|set| others.any(|it| set.template.admits(it)));
            }
            _ => {}
        }
        if matches!(step, ReplacementStep::Detach { .. }) {
            member.contended = matches!(answer, Answer::Stale);
            if !went_through {
                group.doubt();
            }
        }
    }
}

impl WorkloadGroup {
    /// The member whose action takes a call now.
    pub fn caller(&self, now: Moment) -> Option<&Member> {
        self.members.values().find(|it| it.action.takes_a_call() && it.calls.may_send(now))
    }

    /// An old search can bring back a pod that has gone. For an orphan no call would show that, so
    /// it is told by a read that lacks it, and is at least as new as `version`.
    fn orphans_that_have_gone(&self, version: ResourceVersion) -> Vec<Uid> {
        let Some(replicas) = self.observed.replicas().filter(|it| !it.stale) else {
            return Vec::new();
        };
        let waiting =
            self.members.values().filter(|it| it.due.is_none() && it.action == Action::Await);
        let has_gone =
            |pod: &&Arc<Pod>| pod.version <= version && replicas.labels_of(&pod.uid).is_none();
        waiting.map(|it| &it.pod).filter(has_gone).map(|it| it.uid.clone()).collect()
    }

    fn pod_call(&mut self, view: &View, now: Now) -> Option<ReplacementCall> {
        let caller = self.caller(now.moment)?;
        let (pod, step): (Arc<Pod>, _) = (caller.pod.clone(), self.step_of(caller, view, now)?);
        let member = self.members.get_mut(&pod.uid)?;
        if let Action::Reattach(reason) | Action::ReattachOrLeave(reason) = &member.action {
            member.detached.as_mut()?.put_back_for = Some(reason.clone());
        }
        (member.calls.in_flight, member.step) = (true, Some(step.clone()));
        Some(ReplacementCall::Pod(pod, step))
    }

    fn step_of(&self, member: &Member, view: &View, now: Now) -> Option<ReplacementStep> {
        let replicas = self.observed.replicas();
        let labels = || replicas?.labels_of(&member.pod.uid);
        let since = now.moment - member.earlier.took;
        Some(match &member.action {
            Action::DryRunEviction => ReplacementStep::DryRunEviction,
            Action::ListNodesInDomain => {
                let template = &replicas?.workload.replica_set_of(&member.pod)?.template;
                ReplacementStep::ListNodesInDomain {
                    topology_keys: template.keys_that_count(&Detachment::relabel(labels()?)),
                    among: template.node_selector.clone(),
                }
            }
            &Action::Detach { available_before } => ReplacementStep::Detach {
                marks: Detachment {
                    hash: labels()?.get(HASH_LABEL)?.into(),
                    at: now.wall_at(since),
                    until: view.scope.and_then(|_| now.wall_at(member.time_out_from(since))),
                    available_before: Some(available_before),
                    deployment: Some(replicas?.workload.deployment.as_ref()?.reference.clone()),
                    is_half_undone: false,
                },
                precondition: if member.contended {
                    Precondition::Uid
                } else {
                    Precondition::UidAndVersion
                },
            },
            Action::Reattach(reason) | Action::ReattachOrLeave(reason) => {
                let is_over = member.time_out_from(member.detached.as_ref()?.since) <= now.moment;
                let is_for_good =
                    matches!(reason, Reason::Obstacle(Obstacle::TimedOut) | Reason::NoReplacement);
                ReplacementStep::Reattach {
                    timed_out: (is_over && is_for_good).then_some(now.wall),
                }
            }
            Action::EvictOrphan => ReplacementStep::EvictOrphan,
            Action::DeleteOrphan => ReplacementStep::DeleteOrphan,
            _ => return None,
        })
    }

    fn read(&mut self, workload: &WorkloadKey, position: ResourceVersion) -> ReplacementCall {
        (self.reads.in_flight, self.doubted_in_flight, self.news_at) = (true, false, None);
        let pods = || self.members.values().map(|it| &it.pod);
        let owners = pods().filter_map(|it| it.replica_set.clone());
        let replica_sets: BTreeMap<_, _> = owners.map(|it| (it.uid.clone(), it)).collect();
        ReplacementCall::ReadWorkload(ReadWorkload {
            workload: workload.clone(),
            replica_sets: replica_sets.into_values().collect(),
            not_older_than: pods().map(|it| it.version).fold(position, Ord::max),
            recounts_budgets: self.members.values().any(|it| it.put_back.is_some()),
        })
    }

    fn workload_read(&mut self, answer: Answer, now: Now) {
        let events = std::mem::take(&mut self.events);
        self.observed = match answer {
            Answer::WorkloadRead(read) => {
                let mut replicas = Replicas::new(*read, now);
                replicas.stale = self.doubted_in_flight;
                Observed::Replicas(Box::new(replicas))
            }
            Answer::Gone => Observed::Obstacle(Obstacle::NoDeployment),
            Answer::Forbidden(_)
                if self.reads.failures == 1 && self.observed.replicas().is_some() =>
            {
                self.reads.retry_at = Some(now.moment + SECOND_ASKING);
                return self.doubt();
            }
            Answer::Forbidden(cause) => Observed::Obstacle(Obstacle::Forbidden(cause)),
            _ => return self.doubt(),
        };
        (self.read_at, self.news_at) = (now.moment, None);
        for event in &events {
            self.observe(event, now.moment);
        }
        if let Observed::Replicas(replicas) = &mut self.observed {
            self.members.values().filter(|it| it.left).for_each(|it| replicas.forget(&it.pod.uid));
        }
    }
}
