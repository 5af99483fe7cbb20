//! Everything of the operator's that can keep a due pod in place. Each only delays: the clocks run
//! on.
//!
//! A control is a variant of [`Control`] and an arm of [`ActiveControls::check`].
//! Every removal is put to [`ActiveControls::delay`] after each of its steps.

mod brake;
mod rate_limit;
mod times;

use std::time::Duration;

use strum::{EnumCount, VariantArray};

use self::{brake::Brake, rate_limit::RateLimit};
pub use self::{brake::BrakeState, times::PodTimes};
use crate::{
    engine::priority::Class,
    model::Moment,
    policy::{PodSettings, Setting},
};

/// Which controls are on. By default none is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Controls {
    pub taint_settle: Duration,
    pub allow_holds: bool,
    pub loop_backoff: bool,
    pub max_affected_nodes: Option<NodeLimit>,
    /// The least time between two removals.
    pub removal_interval: Option<Duration>,
}

/// A number of nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NodeLimit {
    Count(u32),
    Percent(f64),
}

/// A control that keeps a due pod in place. If several do, the first of these is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Control {
    /// A drain fails safe.
    Blocked,
    NodeHold,
    Settle,
    /// A rule reads labels that are not known yet.
    AwaitingLabels,
    LoopBackoff,
    Brake,
    Replacement,
    RateLimit,
}

impl Control {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    /// Whether the pod's own clocks tell of it, whatever other pods do.
    pub fn is_foreseen(self) -> bool {
        !matches!(self, Self::Blocked | Self::Brake | Self::Replacement | Self::RateLimit)
    }

    /// The state of a pod that it delays, in the metrics and in `status`.
    pub fn state(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::NodeHold => "node_hold",
            Self::Settle => "settling",
            Self::AwaitingLabels => "awaiting_labels",
            Self::LoopBackoff => "backing_off",
            Self::Brake => "braked",
            Self::Replacement => "replacing",
            Self::RateLimit => "rate_limited",
        }
    }

    /// What the operator set.
    pub fn setting(self, pod_settings: Option<&PodSettings>) -> &'static str {
        match self {
            Self::Blocked => Setting::Drain.name(),
            Self::NodeHold => "the node's taint-evictor/hold-until annotation",
            Self::Settle if pod_settings.is_some_and(|it| it.source(Setting::Settle).is_some()) => {
                "the settle time"
            }
            Self::Settle => "--taint-settle",
            Self::AwaitingLabels => "the wait for labels that a rule reads",
            Self::LoopBackoff => "--loop-backoff",
            Self::Brake => "--max-affected-nodes",
            Self::Replacement => Setting::ReplaceFirst.name(),
            Self::RateLimit => "--max-removals-per-second",
        }
    }
}

/// A control at work on a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub control: Control,
    /// When it lets go, if that is known.
    pub until: Option<Moment>,
}

/// Where a pod stands with the rate limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RateLimitTurn {
    /// It has its turn, or is not about to begin an attempt.
    NotNeeded,
    /// It needs one, and no pod is ahead of it.
    Next,
    Behind,
}

/// The controls, with what they keep track of.
pub struct ActiveControls {
    pub brake: Brake,
    pub rate_limit: Option<RateLimit>,
}

impl ActiveControls {
    pub fn new(controls: &Controls) -> Self {
        Self {
            brake: Brake::new(controls.max_affected_nodes),
            rate_limit: controls.removal_interval.map(RateLimit::new),
        }
    }

    /// What keeps a pod in place at `at`, which is its due time or later.
    ///
    /// It names the first control that does, and the last of the ends that are known.
    pub fn delay(&self, pod: &PodTimes, turn: RateLimitTurn, at: Moment) -> Option<Delay> {
        let overridden_at = pod.controls_end();
        if overridden_at <= at {
            return None;
        }
        let mut delays = Control::ALL.into_iter().filter_map(|it| self.check(it, pod, turn, at));
        let Delay { control, until } = delays.next()?;
        let last_end = |first| delays.filter_map(|it| it.until).fold(first, Moment::max);
        Some(Delay { control, until: until.map(last_end).map(|end| end.min(overridden_at)) })
    }

    fn check(
        &self,
        control: Control,
        pod: &PodTimes,
        turn: RateLimitTurn,
        at: Moment,
    ) -> Option<Delay> {
        let until = |end: Moment| {
            (at < end).then_some(Delay { control, until: (end < Moment::NEVER).then_some(end) })
        };
        let so_long_as = |applies: bool| applies.then_some(Delay { control, until: None });
        match control {
            Control::Blocked => so_long_as(pod.is_blocked),
            Control::NodeHold => until(pod.node_hold_ends),
            Control::Settle => until(pod.settled),
            Control::AwaitingLabels => until(pod.decided),
            Control::LoopBackoff => until(pod.backoff_ends),
            Control::Brake => {
                let class = if pod.dead_node <= at { Class::Urgent } else { Class::Planned };
                so_long_as(self.brake.state(class) != BrakeState::Released)
            }
            Control::Replacement => so_long_as(pod.awaits_replacement),
            Control::RateLimit => so_long_as(match turn {
                RateLimitTurn::NotNeeded => false,
                RateLimitTurn::Next => at < self.rate_limit.as_ref()?.admissions.next_turn(),
                RateLimitTurn::Behind => true,
            }),
        }
    }
}

impl NodeLimit {
    fn is_exceeded_by(self, nodes: usize, of: usize) -> bool {
        let number = |count: usize| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
        match self {
            Self::Count(most) => number(nodes) > f64::from(most),
            Self::Percent(most) => number(nodes) * 100.0 > most * number(of),
        }
    }
}
