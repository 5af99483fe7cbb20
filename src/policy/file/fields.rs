//! The values of the policy file's fields. Each refuses what would otherwise never match.

use std::{sync::Arc, time::Duration};

#[cfg(test)]
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{model::durations, policy::Pattern};

const MAX_NAME: usize = 63;

/// Declares text that is read by the given function, and is a string in the schema.
macro_rules! parsed {
    ($($(#[$doc:meta])* $name:ident($inner:ty) = $parse:expr, $pattern:literal;)+) => {$(
        $(#[$doc])*
        #[derive(Deserialize)]
        #[cfg_attr(test, derive(JsonSchema), schemars(with = "String", extend("pattern" = $pattern)))]
        #[serde(try_from = "String")]
        pub struct $name(pub $inner);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $parse(&text).map(Self).map_err(|cause| format!("{text:?}: {cause}"))
            }
        }
    )+};
}

parsed! {
    /// A duration like 90s, 10m or 1h30m.
    Span(Duration) = durations::duration, "^[0-9]";
    /// A duration like 90s, 10m or 1h30m, or "never".
    SpanOrNever(durations::Timeout) = durations::timeout, "^([0-9]|never$)";
    /// Up to 63 characters, for Events, log lines and plans.
    RuleName(Arc<str>) = rule_name, "^.{1,63}$";
    /// The key of a taint. A trailing * makes it a prefix.
    TaintKey(Pattern) = taint_key, "^[-A-Za-z0-9_./]*[-A-Za-z0-9_./*]$";
    /// The name of a namespace. A trailing * makes it a prefix.
    NamespaceName(Pattern) = namespace_name, "^[-a-z0-9]*[-a-z0-9*]$";
    /// A kind as it stands in an owner reference, or None.
    KindName(String) = kind_name, "^[A-Z][-A-Za-z0-9]*$";
}

/// The key of a label.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(try_from = "String")]
pub struct LabelKey(pub String);

impl TryFrom<String> for LabelKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || !text.chars().all(is_of_key) {
            return Err(format!("{text:?}: no label has such a key"));
        }
        Ok(Self(text))
    }
}

/// A field that is written must have a value. With its lines lost or commented out, a `match` would
/// otherwise match everything.
pub fn filled<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from)?.ok_or_else(|| D::Error::custom("this field has no value"))
}

pub fn if_written<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    filled(from).map(Some)
}

/// An empty list could mean all or none.
pub fn some<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let list: Vec<T> = filled(from)?;
    if list.is_empty() {
        return Err(D::Error::custom("this list is empty; leave the field out to match all"));
    }
    Ok(Some(list))
}

fn rule_name(text: &str) -> Result<Arc<str>, String> {
    if text.trim().is_empty() || text.chars().count() > MAX_NAME || text.contains(char::is_control)
    {
        return Err(format!("a rule's name has 1 to {MAX_NAME} characters, on one line"));
    }
    Ok(text.into())
}

fn taint_key(text: &str) -> Result<Pattern, &'static str> {
    pattern(text, is_of_key)
        .ok_or("expected a taint's key with no value or effect, and a * only at its end")
}

fn namespace_name(text: &str) -> Result<Pattern, &'static str> {
    pattern(text, |c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        .ok_or("expected lower-case letters, digits and dashes, and a * only at the end")
}

fn kind_name(text: &str) -> Result<String, &'static str> {
    let is_kind = text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_kind
        .then(|| text.to_owned())
        .ok_or("expected a kind with its capitals and no group, like StatefulSet, or None")
}

fn pattern(text: &str, is_allowed: fn(char) -> bool) -> Option<Pattern> {
    let prefix = text.strip_suffix('*');
    (!text.is_empty() && prefix.unwrap_or(text).chars().all(is_allowed)).then(|| {
        prefix.map_or_else(|| Pattern::Exact(text.into()), |it| Pattern::Prefix(it.into()))
    })
}

fn is_of_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '/')
}
