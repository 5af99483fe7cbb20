//! Turns whole objects, from a file or a list, into what `plan` and `fit` work on.
//!
//! Unlike the controller's decoding, this is strict about the fields that it reads: a forecast that
//! passed over a rule it could not read would be wrong without a word.

mod admission;
mod affinity;
mod daemon;
mod fields;
mod jobs;
mod limit_range;
mod manifests;
mod owners;
mod passed_over;
mod pod_spec;
mod pod_status;
mod pod_templates;
mod pods;
mod quantity;
mod quotas;
mod replicas;
mod requests;
mod snapshot_builder;
mod storage;
mod template;
mod workloads;

pub use self::{manifests::Manifests, snapshot_builder::SnapshotBuilder};
