//! The real binary against a real control plane. Each test starts its own.

mod admission;
mod benchmark;
mod clients;
mod comparing;
mod conflicts;
mod connecting;
mod controls;
mod demo;
mod differential;
mod election;
mod failover;
mod faults;
mod foretelling;
mod lifecycle;
mod manifests;
mod monitoring;
mod policies;
mod refusals;
mod replies;
mod reporting;
mod scheduler;
mod stage;
mod tenants;
mod timing;
mod watching;
mod webhook;
