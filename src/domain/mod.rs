//! The decisions. Nothing here does I/O or reads a clock, so all of it is tested in virtual time.

pub mod comparison;
pub mod dry_run;
pub mod election;
pub mod engine;
pub mod forecast;
pub mod model;
pub mod policy;
pub mod rules;
pub mod scheduler;
#[cfg(test)]
mod simulation;
pub mod status;
