//! The policy file: from its bytes to its rules.

mod fields;
mod format;
mod helm_values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::Error as YamlError;

use self::{
    format::{Document, RuleOnLine},
    helm_values::HelmValues,
};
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
    /// The controller's flags by name, if the file is one of Helm values.
    pub flags: BTreeMap<String, String>,
}

impl PolicyFile {
    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self, InputError> {
        let document: Document = only_document(path, &bytes)?;
        Self::of(path, bytes, document.rules.into_model())
    }

    /// The same, but it may also be a values file of the Helm chart, with the rules in `policy.rules`.
    pub fn parse_policy_or_values(path: &Path, bytes: Vec<u8>) -> Result<Self, InputError> {
        let fields: BTreeMap<String, Option<IgnoredAny>> = only_document(path, &bytes)?;
        let has_any = |names: &[&str]| names.iter().any(|&it| fields.contains_key(it));
        if has_any(&["apiVersion", "kind", "rules"]) {
            Self::parse(path, bytes)
        } else if has_any(&["policy", "taint-evictor", "image", "mode", "flags", "standDown"]) {
            let values = only_document::<HelmValues>(path, &bytes)?.own();
            Ok(Self { flags: values.flags(), ..Self::of(path, bytes, values.into_rules())? })
        } else {
            let cause =
                "it has neither the apiVersion of a policy nor the policy.rules of Helm values";
            Err(InputError::about(path, cause))
        }
    }

    fn of(path: &Path, bytes: Vec<u8>, rules: Vec<RuleOnLine>) -> Result<Self, InputError> {
        let (rules, lines): (Vec<_>, Vec<_>) = rules.into_iter().unzip();
        let at = |(rule, cause): (usize, String)| InputError::at(path, lines[rule], cause);
        if lines.len() > MAX_RULES {
            return Err(at((
                MAX_RULES,
                format!("there are more rules than the limit of {MAX_RULES}"),
            )));
        }
        let policy = format::policy_of(rules).map_err(at)?;
        let warnings = policy.warnings().into_iter().map(|it| at(it).to_string()).collect();
        let (path, policy) = (path.to_owned(), Arc::new(policy));
        Ok(Self { path, bytes, policy, warnings, flags: BTreeMap::new() })
    }
}

fn only_document<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, InputError> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(InputError::about(path, format!("it is larger than the limit of {limit} MiB")));
    }
    // All the rules may share one anchor. The parser's other limits bound what aliases expand to.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    let mut documents = serde_saphyr::from_multiple_with_options(&text::decode(bytes), options)
        .map_err(|error| explain(path, error.without_snippet()))?;
    let document = documents.pop().ok_or_else(|| InputError::about(path, format::EMPTY))?;
    if !documents.is_empty() {
        return Err(InputError::about(
            path,
            "it has several YAML documents; put all the rules in one",
        ));
    }
    Ok(document)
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
