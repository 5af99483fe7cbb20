//! A `PodDisruptionBudget`, and what it looks at in a pod.

use std::sync::Arc;

use super::{Labels, Selector};

/// A `PodDisruptionBudget`.
#[derive(Clone, Debug)]
pub struct Budget {
    pub namespace: String,
    pub name: Arc<str>,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    /// The evictions that it allows now; 0 until its controller has seen its latest spec.
    pub allowed: u32,
    /// How many healthy pods its controller last counted.
    pub healthy: u32,
    /// How many healthy pods it is short of those that it wants.
    pub lacking: u32,
    /// It allows an eviction once all the pods that it expects are healthy.
    pub can_be_met: bool,
    /// A pod that is not ready may go without using up an eviction.
    pub lets_unready_go: bool,
}

/// What decides whether a budget protects a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PdbInputs {
    pub labels: Arc<Labels>,
    /// It is not Pending, Succeeded or Failed.
    pub running: bool,
    pub ready: bool,
}
