//! What the API server takes as a name, and as the key or the value of a label or a taint.

const MAX_PREFIX: usize = 253;
const MAX_NAME: usize = 63;

/// No key of a label or a taint, and no name of a namespace, is longer.
pub const MAX_KEY: usize = MAX_PREFIX + 1 + MAX_NAME;

pub fn is_object_name(text: &str) -> bool {
    let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
    text.starts_with(char::is_alphanumeric) && text.chars().all(allowed)
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |it| (Some(it.0), it.1));
    is_name(name) && prefix.is_none_or(|it| it.len() <= MAX_PREFIX && is_object_name(it))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_NAME
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || matches!(c, '-' | '_' | '.'))
}
