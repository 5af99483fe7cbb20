//! Turns whole objects, from a file or a list, into what `plan` and `fit` work on.
//!
//! Unlike the controller's decoding, this is strict about the fields that it reads: a forecast that
//! passed over a rule it could not read would be wrong without a word.

mod owners;
mod pods;
mod quotas;
mod snapshot_builder;
pub mod storage;
mod template;
mod workloads;

pub use self::{snapshot_builder::SnapshotBuilder, template::template_at};
