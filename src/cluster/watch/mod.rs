//! The two watches. Each runs for ever, and tells the engine when it is down.

mod link;
mod nodes;
mod pods;

pub use self::{nodes::watch_nodes, pods::watch_pods};
