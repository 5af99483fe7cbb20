//! The policy file: from its bytes to its rules.

mod fields;
mod format;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_saphyr::Error as YamlError;

use self::format::Document;
use super::Policy;
use crate::model::{InputError, text};

/// As much as a `ConfigMap` holds.
pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_RULES: usize = 1000;

/// A policy file as it was when it was read.
#[derive(Clone)]
pub struct PolicyFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub policy: Arc<Policy>,
    /// About rules that can never take effect, each with its place.
    pub warnings: Vec<String>,
}

impl PolicyFile {
    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, InputError> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(InputError::about(
                path,
                format!("it is larger than the limit of {limit} MiB"),
            ));
        }
        // All the rules may share one anchor. The parser's other limits bound what aliases expand to.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        };
        let mut documents =
            serde_saphyr::from_multiple_with_options(&text::decode(&bytes), options)
                .map_err(|error| explain(path, error.without_snippet()))?;
        let document: Document =
            documents.pop().ok_or_else(|| InputError::about(path, format::EMPTY))?;
        if !documents.is_empty() {
            return Err(InputError::about(
                path,
                "it has several YAML documents; put all the rules in one",
            ));
        }
        let lines = document.lines();
        let at = |(rule, cause): (usize, String)| InputError::at(path, lines[rule], cause);
        if lines.len() > MAX_RULES {
            return Err(at((
                MAX_RULES,
                format!("there are more rules than the limit of {MAX_RULES}"),
            )));
        }
        let policy = document.into_model().map_err(at)?;
        let warnings = policy.warnings().into_iter().map(|it| at(it).to_string()).collect();
        Ok(Self { path: path.to_owned(), bytes, policy: Arc::new(policy), warnings })
    }
}

fn explain(path: &Path, error: &YamlError) -> InputError {
    let cause = match error {
        YamlError::SerdeUnknownField { field, expected, .. } => {
            format::unknown_field(field, expected)
        }
        other => serde_saphyr::MessageFormatter::format_message(
            &serde_saphyr::UserMessageFormatter,
            other,
        )
        .into_owned(),
    };
    match error.location() {
        Some(place) => InputError::at(path, place.line(), cause),
        None => InputError::about(path, cause),
    }
}

#[cfg(test)]
mod tests;
