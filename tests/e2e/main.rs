//! The real binary against a real control plane. Each test starts its own.

mod comparing;
mod connecting;
mod controls;
mod demo;
mod differential;
mod election;
mod faults;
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
