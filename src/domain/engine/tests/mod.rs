//! The engine in virtual time.

mod budgets;
mod cases;
mod clocks;
mod controls;
mod properties;
mod retries;
pub mod sim;
mod view;
