//! What would happen in a cluster, worked out from a snapshot of it.

pub mod fit;
pub mod plan;
pub mod snapshot;
