//! The engine in virtual time.

mod budgets;
mod cases;
mod clocks;
mod naive;
mod properties;
mod retries;
mod sim;
mod view;
