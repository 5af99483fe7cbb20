//! The flags that several commands share, and the parsers of their values.

pub mod forecasts;
pub mod groups;
mod kubectl;
pub mod values;
