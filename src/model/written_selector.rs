//! Label selectors and their requirements, as they are written in objects.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Requirement, Selector, Test};

/// A `LabelSelector`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireLabelSelector")]
pub struct ApiSelector(pub Selector);

/// An entry of `matchExpressions` or `matchFields`.
#[derive(Deserialize)]
#[serde(try_from = "WireRequirement")]
pub struct ApiRequirement(pub Requirement);

/// Labels that were written straight into the selector would leave it matching everything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct WireLabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<ApiRequirement>,
}

#[derive(Deserialize)]
struct WireRequirement {
    key: String,
    operator: SelectorOperator,
    #[serde(default)]
    values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum SelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl From<WireLabelSelector> for ApiSelector {
    fn from(wire: WireLabelSelector) -> Self {
        let equal = wire.match_labels.iter().map(|(key, value)| Requirement::equal(key, value));
        Self(Selector(equal.chain(wire.match_expressions.into_iter().map(|it| it.0)).collect()))
    }
}

impl TryFrom<WireRequirement> for ApiRequirement {
    type Error = String;

    fn try_from(wire: WireRequirement) -> Result<Self, String> {
        Self::new(wire.key, wire.operator, wire.values)
    }
}

impl ApiRequirement {
    pub fn new(
        key: String,
        operator: SelectorOperator,
        values: BTreeSet<String>,
    ) -> Result<Self, String> {
        let test = match (operator, values.len()) {
            (SelectorOperator::In, 1..) => Test::In(values),
            (SelectorOperator::NotIn, 1..) => Test::NotIn(values),
            (SelectorOperator::Exists, 0) => Test::Exists,
            (SelectorOperator::DoesNotExist, 0) => Test::DoesNotExist,
            (SelectorOperator::Gt, 1) => Test::Gt(values.into_iter().collect()),
            (SelectorOperator::Lt, 1) => Test::Lt(values.into_iter().collect()),
            (_, count) => return Err(format!("{operator:?} cannot have {count} values")),
        };
        Ok(Self(Requirement { key, test }))
    }
}
