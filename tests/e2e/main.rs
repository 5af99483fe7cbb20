//! The real binary against a real control plane. Each test starts its own.

mod benchmark;
mod comparing;
mod connecting;
mod controls;
mod demo;
mod differential;
mod election;
mod faults;
mod foretelling;
mod lifecycle;
mod manifests;
mod monitoring;
mod refusals;
mod replies;
mod reporting;
mod scheduler;
mod stage;
mod timing;
mod watching;
mod webhook;
