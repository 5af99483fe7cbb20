//! The operator's controls. Each only delays: the clocks run on.

use std::time::Duration;

use crate::domain::model::Moment;

/// Which controls are on. By default none is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Controls {
    pub taint_settle: Duration,
    pub allow_holds: bool,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    NodeHold,
    Settle,
    Brake,
    RateLimit,
}

impl Control {
    pub const ALL: [Self; 4] = [Self::NodeHold, Self::Settle, Self::Brake, Self::RateLimit];

    /// What the operator set.
    pub fn setting(self) -> &'static str {
        match self {
            Self::NodeHold => "the node's taint-evictor/hold-until annotation",
            Self::Settle => "--taint-settle",
            Self::Brake => "--max-affected-nodes",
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

impl NodeLimit {
    pub(super) fn is_exceeded_by(self, nodes: usize, of: usize) -> bool {
        let number = |count: usize| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
        match self {
            Self::Count(most) => number(nodes) > f64::from(most),
            Self::Percent(most) => number(nodes) * 100.0 > most * number(of),
        }
    }
}
