//! Parsers for label selectors, as people are used to typing them for kubectl.

use crate::model::{
    Requirement, Selector, Test,
    names::{is_label_key, is_label_value},
};

/// Requirements with commas between them: `a=b`, `a!=b`, `a`, `!a`, `a in (b,c)`, `a notin (b)`,
/// `a>1`, `a<1`.
pub fn selector(text: &str) -> Result<Selector, String> {
    let mut in_list = false;
    let parts = text.split(|c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    });
    parts.map(|it| requirement(it.trim())).collect::<Result<_, _>>().map(Selector)
}

/// The same, to be sent to the API server.
pub fn selector_text(text: &str) -> Result<String, String> {
    selector(text).map(|_| text.to_owned())
}

/// `node`, or the key of a label.
fn requirement(written: &str) -> Result<Requirement, String> {
    if let Some(key) = written.strip_prefix('!') {
        return Ok(Requirement { key: label_key(key.trim())?, test: Test::DoesNotExist });
    }
    let (key, tail) =
        written.split_at(written.find(['=', '!', '<', '>', ' ', '(']).unwrap_or(written.len()));
    let (key, tail) = (label_key(key)?, tail.trim());
    let after = |operator: &str| tail.strip_prefix(operator).map(str::trim);
    let bracketed = |operator| after(operator)?.strip_prefix('(')?.strip_suffix(')');
    let values =
        |list: &str| list.split(',').map(|it| label_value(it.trim())).collect::<Result<_, _>>();
    let bound =
        |operator| after(operator).filter(|it| it.parse::<i64>().is_ok()).map(str::to_owned);
    let test = if tail.is_empty() {
        Test::Exists
    } else if let Some(list) = after("==").or(after("=")).or(bracketed("in")) {
        Test::In(values(list)?)
    } else if let Some(list) = after("!=").or(bracketed("notin")) {
        Test::NotIn(values(list)?)
    } else {
        let test = bound(">").map(Test::Gt).or(bound("<").map(Test::Lt));
        test.ok_or_else(|| format!("expected a requirement like {key}=a or {key} in (a,b)"))?
    };
    Ok(Requirement { key, test })
}

pub fn label_key(text: &str) -> Result<String, String> {
    if is_label_key(text) {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} is not a key, like maintenance or example.com/team"))
    }
}

pub fn label_value(text: &str) -> Result<String, String> {
    if is_label_value(text) {
        Ok(text.to_owned())
    } else {
        Err(format!(
            "{text:?} is not a value: up to 63 letters, digits, dashes, dots and underscores"
        ))
    }
}
