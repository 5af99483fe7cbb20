//! Kubernetes' rules for taints and tolerations, as pure functions.

mod defaults;
mod matching;
mod restart;

pub use defaults::{Defaults, STOCK_SECONDS};
pub use matching::limit;
pub use restart::{OnRestart, pod_settled};
