//! What the operator has chosen.

use std::{num::NonZeroUsize, time::Duration};

use super::{Controls, OnRestart};
use crate::model::Defaults;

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
