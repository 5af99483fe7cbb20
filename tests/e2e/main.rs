//! The real binary against a real control plane. Each test starts its own.

mod benchmark;
mod comparing;
mod connecting;
mod controls;
mod demo;
mod differential;
mod election;
mod faults;
mod fitting;
mod foretelling;
mod installing;
mod lifecycle;
mod manifests;
mod monitoring;
mod offline;
mod planning;
mod reading;
mod refusals;
mod replies;
mod reporting;
mod stage;
#[path = "../testbed/mod.rs"]
mod testbed;
mod timing;
mod watching;
mod webhook;
