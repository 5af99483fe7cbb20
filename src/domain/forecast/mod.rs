//! What would happen in a cluster, worked out from a snapshot of it.

pub mod fit;
pub mod owner;
pub mod plan;
pub mod quota;
pub mod snapshot;
pub mod sweep;
