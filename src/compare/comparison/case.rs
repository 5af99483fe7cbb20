//! What is known of one pod's removal, and the verdict that follows.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use chrono::SubsecRound;

use super::report::{Finding, Verdict};
use crate::{
    engine::{Delay, NoticeKind, PodOutlook, Refusal, Shift, Wait},
    model::{Exemption, Moment, Now, Pod},
};

/// Go's durations overflow beyond this, and the built-in controller's due time with them.
const GO_DURATION_MAX: Duration = Duration::from_nanos(i64::MAX as u64);

/// A pod that somebody has removed, in fact or in the dry run.
pub struct Case {
    pub pod: Arc<Pod>,
    /// When the shadow removed it.
    pub ours: Option<Moment>,
    /// When the built-in controller did.
    pub theirs: Option<Moment>,
    /// When someone else did.
    pub other: Option<Moment>,
    /// The engine's last word on the pod; `None` if it has no due time.
    pub outlook: Option<PodOutlook>,
    /// Its budget allows an eviction once all its pods are healthy.
    pub budget_can_be_met: bool,
}

/// What a case is judged in the light of.
pub struct Circumstances {
    pub tolerance: Duration,
    /// When the comparison was first in sync.
    pub began: Moment,
    /// The last time that the watches were down.
    pub gap: Option<RangeInclusive<Moment>>,
}

impl Case {
    pub fn new(pod: Arc<Pod>) -> Self {
        Self { pod, ours: None, theirs: None, other: None, outlook: None, budget_can_be_met: false }
    }

    pub fn finding(&self, circumstances: &Circumstances, now: Now) -> Finding {
        let (verdict, cause) = self.judge(circumstances, now.moment);
        let wall = |at: Option<Moment>| Some(now.wall_at(at?)?.trunc_subsecs(3));
        Finding {
            namespace: self.pod.namespace.to_string(),
            name: self.pod.name.clone(),
            uid: self.pod.uid.clone(),
            node: self.pod.node.to_string(),
            verdict,
            cause,
            builtin_at: wall(self.theirs),
            evictor_at: wall(self.our_time(circumstances)),
        }
    }

    /// When the shadow removed the pod, or would if nothing changed.
    fn our_time(&self, circumstances: &Circumstances) -> Option<Moment> {
        let outlook = self.outlook.as_ref();
        if self.predates(circumstances) {
            return outlook.map(|it| it.due_time.at);
        }
        self.ours.or_else(|| outlook?.leaves_at())
    }

    fn predates(&self, circumstances: &Circumstances) -> bool {
        self.theirs.is_some_and(|at| at < circumstances.began)
    }

    fn judge(&self, circumstances: &Circumstances, now: Moment) -> (Verdict, Option<String>) {
        let undecided = |why: &str| (Verdict::Undecided, Some(why.to_owned()));
        let tolerance = circumstances.tolerance;
        let ours = self.our_time(circumstances).unwrap_or(Moment::NEVER);
        let close = |a: Moment, b: Moment| a.since(b).max(b.since(a)) <= tolerance;
        let verdict = match self.theirs {
            Some(theirs) if close(ours, theirs) && ours <= now => return (Verdict::Agree, None),
            Some(_) if self.predates(circumstances) => {
                return undecided("it was removed before the comparison began");
            }
            Some(theirs) if close(ours, theirs) => return undecided(TOO_SOON),
            // Its taint may not have reached the shadow yet.
            Some(theirs)
                if self.outlook.is_none() && self.pod.exemption.is_none() && close(theirs, now) =>
            {
                return undecided(TOO_SOON);
            }
            Some(theirs) if theirs < ours => Verdict::BuiltinEarlier,
            None if self.other.is_some_and(|at| at <= ours + tolerance) => {
                return undecided("someone else removed it first");
            }
            None if now <= ours + tolerance => return undecided(TOO_SOON),
            Some(_) | None => Verdict::BuiltinLater,
        };
        let first = self.theirs.map_or(ours, |theirs| theirs.min(ours));
        let blind = |gap: &RangeInclusive<Moment>| {
            *gap.start() <= first + tolerance && first <= *gap.end() + tolerance
        };
        if circumstances.gap.as_ref().is_some_and(blind) {
            return undecided("the watches were down at the time");
        }
        (verdict, self.cause(verdict))
    }

    /// The intended difference that explains `verdict`, if there is one.
    fn cause(&self, verdict: Verdict) -> Option<String> {
        if self.pod.exemption == Some(Exemption::Mirror) {
            return Some("it is a mirror pod, which taint-evictor leaves alone".into());
        }
        let outlook = self.outlook.as_ref()?;
        let earlier = verdict == Verdict::BuiltinEarlier;
        let pod_settings = &*outlook.pod_settings;
        if let Some(rules) = outlook.ignored_by.as_ref().filter(|_| earlier) {
            return Some(format!("its taint is ignored{rules}"));
        }
        if let Some(control) = outlook.delayed_by().filter(|_| earlier) {
            let rules = NoticeKind::Delayed(Delay { control, until: None }).rules(pod_settings);
            return Some(format!(
                "{} would have delayed it{rules}",
                control.setting(Some(pod_settings))
            ));
        }
        let words = match (&outlook.waits_for, outlook.shift) {
            (Wait::Held { by, until }, _) if earlier => {
                let rules = NoticeKind::Held { by: by.clone(), until: None }.rules(pod_settings);
                let how_long = match until {
                    _ if self.budget_can_be_met && matches!(by, Refusal::Budget(_)) => {
                        "only until its other pods are Ready"
                    }
                    Some(_) => "until the time-out",
                    None => "for ever",
                };
                return Some(format!("{by} would have held it{rules}, {how_long}"));
            }
            _ if earlier && outlook.defaulted => "a default toleration applied",
            _ if earlier && outlook.in_grace => "the recovery grace applied",
            (_, Some(Shift::Edited)) => "its tolerationSeconds were edited during the countdown",
            (_, Some(Shift::Sooner)) => "a stricter taint came during the countdown",
            (_, Some(Shift::Later)) => "a stricter taint went during the countdown",
            (_, Some(Shift::Policy)) => "the policy or a label changed during the countdown",
            _ if outlook.due_time.at.since(Moment::START) > GO_DURATION_MAX => {
                "its tolerationSeconds overflow in the built-in controller"
            }
            _ if outlook.defaulted => "a default toleration applied",
            _ => return None,
        };
        Some(format!("{words}{}", pod_settings.rules([])))
    }
}

const TOO_SOON: &str = "the comparison ended too soon to tell";
