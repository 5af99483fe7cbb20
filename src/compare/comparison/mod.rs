//! Runs the engine beside the built-in controller, and compares the two.
//!
//! The engine's calls are answered in a dry run, so nothing is written. A pod that the built-in
//! controller removes lives on in the engine as a *ghost* for the length of the tolerance, to see
//! what would have become of it.

mod archive;
mod case;
mod report;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use chrono::SubsecRound;

use self::{
    archive::Archive,
    case::{Case, Circumstances},
};
pub use self::{
    archive::Keep,
    report::{Finding, Report, Summary, Totals, Verdict},
};
use crate::{
    engine::{
        Call, Input, Outcome, PodEvent, PodOutlook, Reply, Settings, Status,
        dry_run::{BudgetInput, DryRun, Protection},
        surely_after,
    },
    model::{Moment, Now, Pod, Uid},
};

/// A case stays open this much beyond the tolerance, as the two watches do not keep in step.
const SLACK: Duration = Duration::from_millis(500);

/// The built-in controller's deletion of a pod lowers its budget's allowance, often before the
/// shadow's turn has come. So the most that a budget allowed over this long is what counts.
const BUDGET_MEMORY: Duration = Duration::from_secs(2);

/// An engine that only pretends, and its record against the built-in controller.
pub struct Comparison {
    dry_run: DryRun,
    open: BTreeMap<Uid, Case>,
    /// When each open case is to be decided, earliest first.
    closing: VecDeque<(Moment, Uid)>,
    archive: Archive,
    /// Verdicts that have not been polled yet.
    fresh: VecDeque<Finding>,
    circumstances: Circumstances,
    watching: bool,
}

impl Comparison {
    pub fn new(settings: Settings, tolerance: Duration, keep: Keep, seed: u64) -> Self {
        Self {
            dry_run: DryRun::new(settings, seed, BUDGET_MEMORY),
            open: BTreeMap::new(),
            closing: VecDeque::new(),
            archive: Archive::new(keep),
            fresh: VecDeque::new(),
            circumstances: Circumstances { tolerance, began: Moment::NEVER, gap: None },
            watching: false,
        }
    }

    /// Takes news from the node watch or the pod watch.
    pub fn handle(&mut self, input: Input, now: Now) {
        let Input::Pod(event) = input else {
            return self.dry_run.engine.handle(without_drains(input), now);
        };
        let deleted = matches!(event, PodEvent::Deleted(_));
        let pod = event.pod();
        if (deleted || pod.terminating)
            && let Some(ghost) = self.departed(pod, now.moment, now)
        {
            self.dry_run.engine.handle(Input::PodsReached(ghost.version), now);
            self.dry_run.suppose(ghost, now.moment);
        } else {
            self.dry_run.engine.handle(Input::Pod(event), now);
        }
    }

    pub fn handle_budget(&mut self, input: BudgetInput, now: Moment) {
        self.dry_run.eviction_api.handle(input, now);
    }

    /// The next list to make. These are the only real calls.
    pub fn poll_list(&mut self, now: Moment) -> Option<Call> {
        self.dry_run.poll_read(now).or_else(|| self.dry_run.poll_search(now))
    }

    /// Takes the reply to a list, in which the built-in controller may have been at work already.
    pub fn finish(&mut self, mut reply: Reply, now: Now) {
        if let Reply::ListPods(call, Ok(list)) = &mut reply {
            for pod in list.pods.iter().filter(|pod| pod.terminating) {
                self.departed(pod, surely_after(pod.built_in_removal, now), now);
            }
            list.pods.retain(|pod| !pod.terminating);
            let ghosts =
                self.open.values().filter(|case| case.pod.node == call.node && is_ghost(case));
            list.pods.extend(ghosts.map(|case| Pod::clone(&case.pod)));
        }
        self.dry_run.engine.finish(reply, now);
    }

    /// Fires timers, removes due pods in the dry run, and decides the cases whose time is up.
    pub fn advance(&mut self, now: Now) {
        self.note_gaps(now.moment);
        self.dry_run.engine.advance(now.moment);
        let mut removed = Vec::new();
        if self.watching {
            self.dry_run.remove_due_pods(now, |engine, call, outcome| {
                if matches!(outcome, Outcome::Evicted | Outcome::Deleted) {
                    removed.push((call.pod.clone(), engine.outlook(&call.pod.uid)));
                }
            });
        }
        for (pod, outlook) in removed {
            self.removed_in_dry_run(&pod, outlook, now.moment);
        }
        while self.dry_run.engine.poll_notice().is_some() {}
        while let Some((_, uid)) = self.closing.pop_front_if(|(at, _)| *at <= now.moment) {
            self.close(uid, now);
        }
    }

    pub fn next_wake(&self) -> Moment {
        let closing = self.closing.front().map_or(Moment::NEVER, |&(at, _)| at);
        closing.min(self.dry_run.engine.next_wake())
    }

    /// The next verdict that is final.
    pub fn poll_finding(&mut self) -> Option<Finding> {
        self.fresh.pop_front()
    }

    pub fn status(&self, now: Moment) -> Status {
        let mut status = self.dry_run.engine.status(now);
        status.watching &= self.dry_run.eviction_api.is_current();
        status.in_sync &= status.watching;
        // The engine is shown ghosts in their place.
        status.stuck_terminating = 0;
        status
    }

    /// The final verdicts so far.
    pub fn totals(&self) -> Totals {
        self.archive.totals
    }

    /// The report as it stands. Cases that are still open get the verdict that they would now.
    pub fn report(&self, now: Now) -> Report {
        let (mut totals, mut pods) =
            (self.archive.totals, Vec::from(self.archive.findings.clone()));
        for case in self.open.values() {
            let finding = self.judge(case, now);
            totals.add(finding.verdict);
            pods.push(finding);
        }
        pods.sort_by_key(|it| (!it.verdict.is_difference(), it.verdict == Verdict::Agree));
        let status = self.status(now.moment);
        let from = now.wall_at(self.circumstances.began.min(now.moment)).unwrap_or(now.wall);
        let summary = Summary {
            totals,
            pending: status.pods(),
            tainted_nodes: status.tainted_nodes,
            in_sync: status.in_sync,
            from: from.trunc_subsecs(3),
            until: now.wall.trunc_subsecs(3),
            tolerance_seconds: self.circumstances.tolerance.as_secs_f64(),
        };
        Report { summary, pods }
    }

    /// Notes that `pod` began to leave `at` that moment. Returns its ghost, if it needs one.
    fn departed(&mut self, pod: &Pod, at: Moment, now: Now) -> Option<Pod> {
        let by_built_in = pod.built_in_removal.is_some();
        if self.archive.has_decided(&pod.uid) {
            if by_built_in {
                self.archive
                    .removed_at_last(&pod.uid, now.wall_at(at).map(|it| it.trunc_subsecs(3)));
            }
            return None;
        }
        let outlook = self.dry_run.engine.outlook(&pod.uid);
        let has_due_time = outlook.as_ref().is_some_and(PodOutlook::is_leaving);
        if !by_built_in && !has_due_time && !self.open.contains_key(&pod.uid) {
            return None;
        }
        let case = self.case(&Pod { terminating: false, ..pod.clone() }, now.moment);
        if case.theirs.is_none() && case.other.is_none() {
            *if by_built_in { &mut case.theirs } else { &mut case.other } = Some(at);
            case.outlook = case.outlook.take().or(outlook);
        }
        is_ghost(case).then(|| Pod::clone(&case.pod))
    }

    fn removed_in_dry_run(&mut self, pod: &Pod, outlook: Option<PodOutlook>, now: Moment) {
        if !self.archive.has_decided(&pod.uid) {
            let case = self.case(pod, now);
            if case.ours.is_none() {
                (case.ours, case.outlook) = (Some(now), outlook);
            }
        }
    }

    fn case(&mut self, pod: &Pod, now: Moment) -> &mut Case {
        self.open.entry(pod.uid.clone()).or_insert_with(|| {
            self.closing.push_back((now + self.circumstances.tolerance + SLACK, pod.uid.clone()));
            Case::new(Arc::new(pod.clone()))
        })
    }

    fn close(&mut self, uid: Uid, now: Now) {
        let Some(case) = self.open.remove(&uid) else {
            return;
        };
        if is_ghost(&case) && self.dry_run.is_listing(&case.pod.node) {
            // The engine has not had its look at the pod yet.
            self.closing
                .push_back((now.moment + self.circumstances.tolerance + SLACK, uid.clone()));
            self.open.insert(uid, case);
            return;
        }
        let finding = self.judge(&case, now);
        if case.theirs.is_some() {
            self.dry_run.forget(&uid, now.moment);
        }
        self.fresh.push_back(finding.clone());
        self.archive.file(finding);
    }

    fn judge(&self, case: &Case, now: Now) -> Finding {
        if !is_ghost(case) {
            return case.finding(&self.circumstances, now);
        }
        let outlook = self.dry_run.engine.outlook(&case.pod.uid).or(case.outlook.clone());
        let pod = case.pod.clone();
        let protection = self.dry_run.eviction_api.protection(&pod);
        let budget_can_be_met = matches!(protection, Protection::Budget(it) if it.can_be_met);
        Case { pod, outlook, budget_can_be_met, ..*case }.finding(&self.circumstances, now)
    }

    fn note_gaps(&mut self, now: Moment) {
        let (was_watching, watching) = (self.watching, self.status(now).watching);
        self.watching = watching;
        let Circumstances { began, gap, .. } = &mut self.circumstances;
        match (was_watching, watching) {
            (true, false) => *gap = Some(now..=Moment::NEVER),
            (false, true) => {
                *began = now.min(*began);
                *gap = gap.take().map(|gap| *gap.start()..=now);
            }
            _ => {}
        }
    }
}

/// The built-in controller ignores `NoSchedule` taints, so a drain gives nothing to compare.
fn without_drains(input: Input) -> Input {
    match input {
        Input::Policy(policy) => Input::Policy(Arc::new(policy.without_drains())),
        other => other,
    }
}

/// Whether the built-in controller has removed the pod, and the shadow has not.
fn is_ghost(case: &Case) -> bool {
    case.theirs.is_some() && case.ours.is_none()
}

#[cfg(test)]
mod tests;
