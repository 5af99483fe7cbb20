//! The engine in virtual time.

mod budgets;
mod cases;
mod clocks;
mod coincidences;
mod conflicts;
mod controls;
mod failover;
mod loops;
mod naive_controls;
mod pacing;
mod policies;
mod properties;
mod retries;
pub mod sim;
mod status;
mod tenants;
mod time_outs;
mod view;
