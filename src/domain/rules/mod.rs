//! Kubernetes' rules for taints and tolerations, as pure functions.

mod budgets;
mod defaults;
mod matching;
mod replacing;
mod restart;

pub use budgets::{Protection, protection};
pub use defaults::{Defaults, STOCK_SECONDS};
pub use matching::{answer, limit, tolerated, unknown_answer};
pub use replacing::Obstacle;
pub use restart::{OnRestart, pod_settled, surely_after};
