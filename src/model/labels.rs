//! Labels, and the selectors that match them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

/// The labels by which a `StatefulSet` tells its pods apart: one holds the name, one the ordinal.
pub const PER_POD_LABELS: [&str; 2] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"];

/// A well-known label, in its older form and in the present one.
pub struct TopologyLabels {
    pub beta: &'static str,
    pub stable: &'static str,
}

pub const ZONE_LABELS: TopologyLabels = TopologyLabels {
    beta: "failure-domain.beta.kubernetes.io/zone",
    stable: "topology.kubernetes.io/zone",
};
pub const REGION_LABELS: TopologyLabels = TopologyLabels {
    beta: "failure-domain.beta.kubernetes.io/region",
    stable: "topology.kubernetes.io/region",
};

/// An object's labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(String, String)]>);

impl Labels {
    /// Those of a namespace, to which the API server adds its name.
    pub fn of_namespace<'a>(
        name: &'a str,
        written: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        written.into_iter().chain([("kubernetes.io/metadata.name", name)]).collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.0.binary_search_by(|it| it.0.as_str().cmp(key)).ok()?;
        Some(&self.0[position].1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those with these keys.
    #[must_use]
    pub fn only(&self, keys: &BTreeSet<String>) -> Self {
        Self(self.0.iter().filter(|(key, _)| keys.contains(key)).cloned().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// Of two values for one key, the later counts.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Labels {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(pairs: T) -> Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into()));
        pairs.collect::<BTreeMap<_, _>>().into()
    }
}

impl From<BTreeMap<String, String>> for Labels {
    fn from(sorted: BTreeMap<String, String>) -> Self {
        Self(sorted.into_iter().collect())
    }
}

/// Requirements that must all hold. With none, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

/// A demand on the label with this key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

/// An operator, with its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    DoesNotExist,
    /// The bound is text, as the API server takes any. One that is no integer matches nothing.
    Gt(String),
    Lt(String),
}

impl Selector {
    /// Selects whatever has all these labels.
    pub fn of<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(labels.into_iter().map(|(key, value)| Requirement::equal(key, value)).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| it.test.passes(labels.get(&it.key)))
    }
}

/// The form of a `labelSelector` parameter.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |values: &BTreeSet<String>| Vec::from_iter(values.clone()).join(",");
        let requirements = self.0.iter().map(|Requirement { key, test }| match test {
            Test::In(values) => format!("{key} in ({})", list(values)),
            Test::NotIn(values) => format!("{key} notin ({})", list(values)),
            Test::Exists => key.clone(),
            Test::DoesNotExist => format!("!{key}"),
            Test::Gt(bound) => format!("{key}>{bound}"),
            Test::Lt(bound) => format!("{key}<{bound}"),
        });
        f.write_str(&requirements.collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    pub fn equal(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), test: Test::In([value.to_owned()].into()) }
    }

    pub fn unequal(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), test: Test::NotIn([value.to_owned()].into()) }
    }
}

impl Test {
    /// `value` is `None` where there is no such label.
    pub fn passes(&self, value: Option<&str>) -> bool {
        let numbers = |bound: &str| value?.parse::<i64>().ok().zip(bound.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|it| values.contains(it)),
            Self::NotIn(values) => value.is_none_or(|it| !values.contains(it)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => numbers(bound).is_some_and(|(value, bound)| value > bound),
            Self::Lt(bound) => numbers(bound).is_some_and(|(value, bound)| value < bound),
        }
    }
}
