//! Turns whole objects, from a file or a list, into what `plan` and `fit` work on.
//!
//! Unlike the controller's decoding, this is strict about the fields that it reads: a forecast that
//! passed over a rule it could not read would be wrong without a word.

mod affinity;
mod daemon;
mod fields;
mod manifests;
mod pod_spec;
mod quantity;
mod requests;
mod snapshot_builder;
mod workloads;

pub use self::{manifests::Manifests, snapshot_builder::SnapshotBuilder};
