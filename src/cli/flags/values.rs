//! Parsers for the values of flags.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    engine::{NodeLimit, OnRestart},
    model::{
        durations::{Timeout, timeout},
        names::is_object_name,
    },
};

pub fn seconds(text: &str) -> Result<i64, String> {
    let number = text.trim().parse().ok().filter(|&number: &i64| number >= 0);
    number.ok_or_else(|| "expected a whole number of seconds, 0 or more".to_owned())
}

/// How often something is repeated, or "never".
pub fn period(text: &str) -> Result<Timeout, String> {
    let period = timeout(text)?;
    if period.0.is_some_and(|it| it < Duration::from_secs(1)) {
        return Err("expected 1s or more, or \"never\"".to_owned());
    }
    Ok(period)
}

pub fn on_restart() -> impl TypedValueParser<Value = OnRestart> {
    PossibleValuesParser::new(["resume", "reset"]).map(|name| match name.as_str() {
        "reset" => OnRestart::Reset,
        _ => OnRestart::Resume,
    })
}

pub fn object_name(text: &str) -> Result<String, String> {
    if is_object_name(text) {
        Ok(text.to_owned())
    } else {
        Err("expected a name of lower-case letters, digits, dashes and dots".to_owned())
    }
}

pub fn node_limit(text: &str) -> Result<NodeLimit, String> {
    let limit = match text.trim().strip_suffix('%') {
        Some(number) => {
            number.parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(NodeLimit::Percent)
        }
        None => text.trim().parse().ok().map(NodeLimit::Count),
    };
    limit.ok_or_else(|| "expected a number of nodes like 5, or a share like 10%".to_owned())
}

/// The time between two events at this many a second.
pub fn interval_of_rate(text: &str) -> Result<Duration, String> {
    let rate = text.trim().parse().ok().filter(|rate: &f64| rate.is_finite());
    rate.and_then(|rate| Duration::try_from_secs_f64(rate.recip()).ok())
        .ok_or_else(|| "expected a number above 0, like 10 or 0.5".to_owned())
}
