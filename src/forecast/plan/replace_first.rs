//! What a plan says of a pod that a rule would have replaced first.

use serde::Serialize;

use super::replacements::Replacement;
use crate::engine::Progress;

#[derive(Clone, Debug, Serialize)]
pub struct ReplaceFirst {
    pub outcome: ReplaceOutcome,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ReplaceOutcome {
    Replaced,
    /// It is evicted without waiting.
    Skipped,
    /// It is detached, and its replacement does not come in time.
    GivenUp,
}

impl ReplaceFirst {
    /// From the engine's last word on how the attempt went.
    pub(super) fn of(progress: &Progress, replacement: Option<&Replacement>) -> Self {
        let (outcome, message) = match (progress, replacement.filter(|it| it.placed.is_none())) {
            (Progress::Ready { .. }, _) => (ReplaceOutcome::Replaced, "Replaced first.".to_owned()),
            (Progress::Skipped(obstacle), _) => {
                (ReplaceOutcome::Skipped, format!("Not replaced first: {obstacle}."))
            }
            (_, Some(pending)) => {
                let why = &pending.message;
                (
                    ReplaceOutcome::GivenUp,
                    format!("No room for its replacement while it is there: {why}"),
                )
            }
            _ => {
                let message = "Its replacement would not be available in time.";
                (ReplaceOutcome::GivenUp, message.to_owned())
            }
        };
        Self { outcome, message }
    }
}
