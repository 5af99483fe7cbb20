//! The real binary against a real control plane. Each test starts its own.

mod connecting;
mod demo;
mod installing;
mod lifecycle;
mod refusals;
mod replies;
mod reporting;
mod stage;
#[path = "../testbed/mod.rs"]
mod testbed;
mod timing;
mod watching;
