//! The controller's running clocks, from which a plan can go on.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::Moment;

/// A span from or to the moment of the report, since no two processes share a monotonic clock.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Millis(u64);

/// Those of one taint of a node.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaintClock {
    pub taint: String,
    pub age: Millis,
    pub age_of_value: Millis,
    pub grace_left: Millis,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct PodClocks {
    pub countdowns: Vec<PodClock>,
    pub hold: Option<HoldClock>,
}

/// A pod's countdown under one taint.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PodClock {
    pub taint: String,
    pub age: Millis,
    /// Of an eviction loop.
    pub round: u8,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldClock {
    /// As much of it as counts towards the time-out.
    pub age: Millis,
    pub budget: Option<Arc<str>>,
    /// Since another pod of that budget was deleted, if their deletes are spaced.
    pub last_delete: Option<Millis>,
}

impl Millis {
    /// Zero if `to` is not the later one.
    pub fn between(from: Moment, to: Moment) -> Self {
        Self(to.since(from).as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub fn span(self) -> Duration {
        Duration::from_millis(self.0)
    }
}
