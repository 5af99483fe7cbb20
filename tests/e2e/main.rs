//! The real binary against a real control plane. Each test starts its own.

mod connecting;
mod demo;
mod election;
mod installing;
mod lifecycle;
mod manifests;
mod monitoring;
mod refusals;
mod replies;
mod reporting;
mod stage;
#[path = "../testbed/mod.rs"]
mod testbed;
mod timing;
mod watching;
mod webhook;
