//! The engine in virtual time.

mod budgets;
mod cases;
mod clocks;
mod controls;
mod naive_controls;
mod properties;
mod retries;
pub mod sim;
mod view;
