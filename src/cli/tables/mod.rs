//! Results as tables, for people to read.

pub mod comparison;
pub mod forecast;
mod layout;
pub mod status;
