//! Results as tables, for people to read.

pub mod comparison;
pub mod fit;
mod layout;
pub mod plan;
pub mod status;
pub mod sweep;
