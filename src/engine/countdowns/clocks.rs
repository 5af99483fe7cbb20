//! The clocks of one pod: one for each taint, with the settings that hold under it.

use std::{sync::Arc, time::Duration};

use super::{
    Mode,
    loops::{self, Round},
    tainted_node::{ActiveTaint, TaintedNode},
};
use crate::{
    engine::{
        DueTime,
        clock_readings::{Millis, PodClock},
        controls::PodTimes,
    },
    model::{Moment, Pod, Taint, tolerations},
    policy::{PodSettings, Setting, Value},
};

/// On a dead node or at a `deadline`, a rule that cannot be worked out is waited for this long.
const LABEL_WAIT: Duration = Duration::from_secs(10);

/// One entry for each taint that the pod was last judged against.
#[derive(Default)]
pub struct Clocks(Box<[TaintCountdown]>);

struct TaintCountdown {
    taint: Arc<Taint>,
    /// When the taint arrived.
    arrived: Moment,
    /// `None` while the pod tolerates the taint for ever. It runs on while a rule ignores the taint.
    running: Option<Running>,
    pod_settings: Arc<PodSettings>,
    /// The end of [`LABEL_WAIT`], while a rule is undecided.
    label_wait_ends: Option<Moment>,
    round: Round,
}

struct Running {
    start: Moment,
    end: Moment,
}

impl Clocks {
    /// Those of a pod that has just come to `node`, before it is first judged.
    pub fn of_newcomer(pod: &Pod, node: &mut TaintedNode, flags: &Arc<PodSettings>) -> Self {
        let clock_for = |active: &ActiveTaint| TaintCountdown {
            taint: active.taint.clone(),
            arrived: active.arrived,
            running: None,
            pod_settings: flags.clone(),
            label_wait_ends: None,
            round: node.loops.arrived(pod, &active.taint),
        };
        Self(node.taints.iter().map(clock_for).collect())
    }

    /// The clocks under these taints, each with its settings.
    ///
    /// A clock that starts here starts at `not_before`, or when its taint came if that was later.
    #[must_use]
    pub fn updated<'a>(
        &self,
        pod: &Pod,
        taints: impl Iterator<Item = (&'a ActiveTaint, Arc<PodSettings>)>,
        not_before: Moment,
        now: Moment,
    ) -> Self {
        let clock_for = |(active, pod_settings): (&ActiveTaint, Arc<PodSettings>)| {
            let old = active.taint.predecessor(&self.0, |clock| &clock.taint);
            let run = |limit: Duration| {
                let start = old.and_then(|it| it.running.as_ref()).map(|it| it.start);
                let start = start.unwrap_or(not_before.max(active.since));
                Running { start, end: (start + limit).max(active.grace_ends) }
            };
            let label_wait_ends = old.and_then(|it| it.label_wait_ends).unwrap_or(now + LABEL_WAIT);
            TaintCountdown {
                taint: active.taint.clone(),
                arrived: active.arrived,
                running: tolerations::limit(
                    &pod_settings.defaults.apply(&pod.tolerations),
                    &active.taint,
                )
                .map(run),
                label_wait_ends: pod_settings.undecided_by.is_some().then_some(label_wait_ends),
                pod_settings,
                round: old.map_or(0, |it| it.round),
            }
        };
        Self(taints.map(clock_for).collect())
    }

    /// Forgets the clocks of all taints but `kept`, so that they start again.
    pub fn keep_only(&mut self, kept: &[ActiveTaint]) {
        let is_kept =
            |clock: &TaintCountdown| kept.iter().any(|it| it.taint.key == clock.taint.key);
        self.0 = std::mem::take(&mut self.0).into_iter().filter(is_kept).collect();
    }

    /// Those that are running.
    pub fn read(&self, now: Moment) -> Vec<PodClock> {
        let read = |clock: &TaintCountdown| {
            let age = Millis::between(clock.running.as_ref()?.start, now);
            Some(PodClock { taint: clock.taint.to_string(), age, round: clock.round })
        };
        self.0.iter().filter_map(read).collect()
    }

    /// Takes what [`Self::read`] gave. The ends follow at the next update.
    pub fn set(&mut self, readings: &[PodClock], now: Moment) {
        for TaintCountdown { taint, running, round, .. } in &mut self.0 {
            if let Some(reading) = readings.iter().find(|it| it.taint == taint.to_string())
                && let Some(running) = running
            {
                (running.start, *round) = (now - reading.age.span(), reading.round);
            }
        }
    }

    /// The earliest end of a running clock.
    pub fn due_time(&self) -> Option<DueTime> {
        let (at, clock) = self.ends().min_by_key(|&(at, _)| at)?;
        Some(DueTime { at, taint: clock.taint.clone() })
    }

    pub fn settings_under(&self, taint: &Taint) -> Option<&Arc<PodSettings>> {
        self.under(taint).map(|it| &it.pod_settings)
    }

    /// The pod's round under each taint that it does not tolerate for ever.
    pub fn rounds(&self) -> impl Iterator<Item = (&Arc<Taint>, Round)> {
        self.ends().map(|(_, it)| (&it.taint, it.round))
    }

    /// A taint that would remove the pod, but for a rule that ignores it.
    pub fn ignored(&self) -> Option<(&Arc<Taint>, &Arc<PodSettings>)> {
        let is_ignored =
            |it: &&TaintCountdown| it.pod_settings.ignore && it.pod_settings.undecided_by.is_none();
        let mut running = self.0.iter().filter(|it| it.running.is_some());
        running.find(is_ignored).map(|it| (&it.taint, &it.pod_settings))
    }

    /// Whether a rule that has a say in a running clock cannot be worked out yet.
    pub fn is_undecided(&self) -> bool {
        self.0.iter().any(|it| it.running.is_some() && it.pod_settings.undecided_by.is_some())
    }

    /// Whether a default toleration sets the limit under any taint.
    pub fn is_defaulted(&self, pod: &Pod) -> bool {
        self.0.iter().any(|TaintCountdown { taint, pod_settings, .. }| {
            let effective = pod_settings.defaults.apply(&pod.tolerations);
            tolerations::limit(&pod.tolerations, taint) != tolerations::limit(&effective, taint)
        })
    }

    /// For a pod that is due at `now`. It goes by whichever taint lets it leave first.
    pub fn times(&self, pod: &Pod, node: &TaintedNode, now: Moment) -> PodTimes {
        let free = self.earliest(|_| true);
        let waits = self.leading(now).map_or([free; 3], |(end, clock)| clock.waits(end));
        let [settled, decided, backoff_ends] = waits.map(|it| it.min(free));
        // An undecided rule may yet ignore the taint, or give another due time.
        let must_leave_by = self.must_leave_by(pod).map(|(at, clock)| {
            let clocks = self.leading(now).map(|(_, it)| it).into_iter().chain([clock]);
            clocks.filter_map(|it| it.label_wait_ends).fold(at, Moment::max)
        });
        let due = self.due_time().map_or(Moment::NEVER, |it| it.at);
        PodTimes {
            settled,
            decided,
            backoff_ends,
            node_hold_ends: node.held_until,
            dead_node: self.earliest(Taint::means_dead_node),
            machine_off: self.earliest(Taint::is_out_of_service),
            must_leave_by: must_leave_by.map_or(Moment::NEVER, |it| it.max(due)),
            awaits_replacement: false,
            is_blocked: false,
        }
    }

    /// The settings of a pod that is due at `now`: of those that apply, whichever let it leave first.
    pub fn pod_settings(&self, pod: &Pod, now: Moment) -> Option<Arc<PodSettings>> {
        let acting = || self.acting(now);
        let soonest = acting().min_by_key(|TaintCountdown { taint, pod_settings, .. }| {
            let timeout = pod_settings.pdb_timeout.unwrap_or(Duration::MAX);
            (!taint.means_dead_node(), timeout, pod_settings.delete_spacing)
        });
        let mut pod_settings =
            soonest.or(self.leading(now).map(|(_, it)| it))?.pod_settings.clone();
        if pod_settings.honor_opt_outs && acting().any(|it| !it.pod_settings.honor_opt_outs) {
            let pod_settings = Arc::make_mut(&mut pod_settings);
            pod_settings.honor_opt_outs = false;
            pod_settings.forget_source(Setting::HonorOptOuts);
        }
        if let Some((_, TaintCountdown { pod_settings: other, .. })) = self.must_leave_by(pod)
            && !Arc::ptr_eq(other, &pod_settings)
            && let Some(rule) = other.source(Setting::NodeDeadline)
        {
            Arc::make_mut(&mut pod_settings).set(Value::NodeDeadline(other.node_deadline), rule);
        }
        Some(pod_settings)
    }

    /// For a pod that is due at `now`.
    pub fn mode(&self, now: Moment) -> Mode {
        let clocks = || self.acting(now).chain(self.leading(now).map(|(_, it)| it));
        match (
            clocks().any(|it| it.pod_settings.replace_first),
            clocks().all(|it| it.pod_settings.replace_first),
        ) {
            (false, _) => Mode::Ordinary,
            (true, true) => Mode::ReplaceFirst,
            (true, false) => Mode::Overtaken,
        }
    }

    /// When another clock runs out or begins to act, and so may change the pod's settings.
    pub fn next_change(&self, now: Moment) -> Option<Moment> {
        let changes = self.ends().flat_map(|(end, clock)| [end, clock.acts_at(end)]);
        changes.filter(|&at| now < at && at < Moment::NEVER).min()
    }

    /// When the pod is first due under a taint that says its node is dead, settled or not.
    pub fn failover_due(&self) -> Option<Moment> {
        self.ends().filter(|(_, it)| it.taint.means_dead_node()).map(|(end, _)| end).min()
    }

    /// The same as [`PodTimes::must_leave_by`], for a pod that only a drain makes due.
    pub fn must_leave_drained_by(&self, pod: &Pod) -> Moment {
        let sure = self.must_leave_by(pod).filter(|(_, clock)| clock.label_wait_ends.is_none());
        sure.map_or(Moment::NEVER, |(at, _)| at)
    }

    /// When the pod must leave for a rule's `deadline`, and the clock of the taint that says so.
    fn must_leave_by(&self, pod: &Pod) -> Option<(Moment, &TaintCountdown)> {
        let calls = self.0.iter().filter_map(|it| Some((it.must_leave_by(pod)?, it)));
        calls.min_by_key(|&(at, _)| at)
    }

    fn acting(&self, now: Moment) -> impl Iterator<Item = &TaintCountdown> {
        self.ends().filter(move |(end, it)| it.acts_at(*end) <= now).map(|(_, it)| it)
    }

    /// Of the clocks that have run out, the one that acts first.
    fn leading(&self, now: Moment) -> Option<(Moment, &TaintCountdown)> {
        self.ends().filter(|&(end, _)| end <= now).min_by_key(|&(end, it)| it.acts_at(end))
    }

    /// When a taint that `counts` first acts on the pod.
    fn earliest(&self, counts: fn(&Taint) -> bool) -> Moment {
        let ends = self.ends().filter(|(_, it)| counts(&it.taint));
        ends.map(|(end, it)| it.acts_at(end)).min().unwrap_or(Moment::NEVER)
    }

    fn ends(&self) -> impl Iterator<Item = (Moment, &TaintCountdown)> {
        self.0.iter().filter_map(|clock| Some((clock.end()?, clock)))
    }

    fn under(&self, taint: &Taint) -> Option<&TaintCountdown> {
        taint.predecessor(&self.0, |clock| &clock.taint)
    }
}

impl TaintCountdown {
    /// When the taint makes the pod due; `None` if it never does.
    fn end(&self) -> Option<Moment> {
        self.running.as_ref().filter(|_| !self.pod_settings.ignore).map(|it| it.end)
    }

    /// A grace period before the machine is gone. A rule with no `taints` also matches a pool's
    /// permanent taints, which are no notice of anything to a pod that may stay under them.
    fn must_leave_by(&self, pod: &Pod) -> Option<Moment> {
        let at = self.arrived + self.pod_settings.node_deadline? - pod.grace_period();
        if self.pod_settings.node_deadline_names_taint {
            Some(at)
        } else {
            Some(at.max(self.end()?))
        }
    }

    /// The ends of the settle time, of the wait for a rule, and of the loop back-off.
    fn waits(&self, end: Moment) -> [Moment; 3] {
        let settled = if self.taint.is_out_of_service() {
            end
        } else {
            self.arrived + self.pod_settings.settle
        };
        let decided = match self.label_wait_ends {
            None => Moment::LONG_AGO,
            Some(at) if self.taint.means_dead_node() => at,
            Some(_) => Moment::NEVER,
        };
        [settled, decided, end + loops::wait(self.round)]
    }

    fn acts_at(&self, end: Moment) -> Moment {
        self.waits(end).into_iter().fold(end, Moment::max)
    }
}
