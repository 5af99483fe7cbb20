//! Forecasts as tables, for people to read.

pub mod fit;
pub mod plan;
pub mod sweep;
