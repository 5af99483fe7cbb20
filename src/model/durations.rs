//! Durations as people write them, in flags and in the policy file.

use std::time::Duration;

/// A duration, or `None` for "never".
#[derive(Clone, Copy, Debug)]
pub struct Timeout(pub Option<Duration>);

pub fn duration(text: &str) -> Result<Duration, String> {
    // To `humantime`, "10M" is ten months, which nobody who types it here means.
    // It also panics on a sum that is just past the longest duration.
    std::panic::catch_unwind(|| humantime::parse_duration(text.trim()).ok())
        .unwrap_or_default()
        .filter(|_| !text.contains('M'))
        .ok_or_else(|| "expected a duration like 90s, 10m or 1h30m".to_owned())
}

pub fn timeout(text: &str) -> Result<Timeout, String> {
    if text.trim().eq_ignore_ascii_case("never") {
        return Ok(Timeout(None));
    }
    let limit = duration(text).map_err(|expected| format!("{expected}, or \"never\""))?;
    Ok(Timeout(Some(limit)))
}

/// As [`duration`] reads it, like `1h30m`.
pub fn written(span: Duration) -> String {
    let (seconds, nanos) = (span.as_secs(), u64::from(span.subsec_nanos()));
    let parts = [
        (seconds / 3600, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
        (nanos / 1_000_000, "ms"),
        (nanos % 1_000_000, "ns"),
    ];
    let parts = parts.iter().filter(|it| it.0 > 0).map(|(count, unit)| format!("{count}{unit}"));
    if span.is_zero() { "0s".to_owned() } else { parts.collect() }
}
