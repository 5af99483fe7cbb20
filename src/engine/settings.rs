//! What the operator has chosen.

use std::{num::NonZeroUsize, time::Duration};

use super::{Controls, OnRestart};
use crate::{model::Defaults, policy::PodSettings};

/// The flags that bear on decisions.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub defaults: Defaults,
    pub on_restart: OnRestart,
    pub recovery_grace: Duration,
    /// `None` lets a budget hold a pod for ever.
    pub pdb_timeout: Option<Duration>,
    pub max_concurrent_removals: NonZeroUsize,
    pub controls: Controls,
}

impl Settings {
    /// Those that hold where no rule says otherwise.
    pub fn pod_settings(&self) -> PodSettings {
        PodSettings::of_flags(self.defaults, self.controls.taint_settle, self.pdb_timeout)
    }
}
