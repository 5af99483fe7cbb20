//! The flags that several commands share, and the parsers of their values.

mod as_text;
pub mod forecasts;
pub mod groups;
pub mod kubectl;
pub mod status;
pub mod values;
