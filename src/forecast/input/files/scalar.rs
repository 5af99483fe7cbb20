//! What an unquoted YAML scalar means to kubectl, which reads YAML 1.1.

use serde_json::{Number, Value};

pub fn resolve(text: String) -> Value {
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        // Not `y` and `n`: other programs write those unquoted and mean the letters.
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => number(&text).map_or(Value::String(text), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let digits = text.replace('_', "");
    let integer = match digits.as_bytes() {
        [b'0', b'x', ..] => i64::from_str_radix(&digits[2..], 16),
        [b'0', b'o', ..] => i64::from_str_radix(&digits[2..], 8),
        [b'0', _, ..] => i64::from_str_radix(&digits, 8),
        _ => digits.parse(),
    };
    integer.ok().map(Number::from).or_else(|| Number::from_f64(digits.parse().ok()?))
}
