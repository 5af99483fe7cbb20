//! The parts of a `match` that no object can have.

use crate::{
    model::{
        Requirement, Selector, Test,
        names::{is_label_key, is_label_value},
    },
    policy::{Match, NO_OWNER, Pattern},
};

const BUILT_IN_KINDS: [&str; 8] = [
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "Node",
    NO_OWNER,
];

/// One warning for each sort of fault, with the first text that has it.
pub fn warnings(of: &Match) -> Vec<String> {
    const LABEL: &str = "a label's value has up to 63 letters, digits, dashes, dots and underscores, \
                         with no wildcard, space or quote";
    let requirements = || of.selectors().into_iter().flat_map(|it| &it.0);
    let values = requirements().filter_map(|it| match &it.test {
        Test::In(values) | Test::NotIn(values) => Some(values),
        _ => None,
    });
    let faults = [
        never(values.flatten().filter(|it| !is_label_value(it)), LABEL),
        never(
            requirements().map(|it| &it.key).filter(|it| !is_label_key(it)),
            "no label has such a key",
        ),
        never(
            whole(of.taints.as_deref()).filter(|it| !is_label_key(it)),
            "no taint has such a key; for a prefix, add a *",
        ),
        never(
            whole(of.namespaces.as_deref()).filter(|it| !is_label_value(it)),
            "no namespace has such a name; for a prefix, add a *",
        ),
        of.owner_kinds.iter().flatten().find_map(|kind| {
            never([kind].into_iter(), &format!("the kind of those pods is {}", meant_by(kind)?))
        }),
    ];
    faults.into_iter().flatten().collect()
}

fn never<'a>(mut texts: impl Iterator<Item = &'a String>, why: &str) -> Option<String> {
    let first: String = texts.next()?.chars().take(80).collect();
    let others = match texts.count() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!("has {first:?}{others}, which can never match: {why}"))
}

fn whole(patterns: Option<&[Pattern]>) -> impl Iterator<Item = &String> {
    patterns.into_iter().flatten().filter_map(|pattern| match pattern {
        Pattern::Exact(text) => Some(text),
        Pattern::Prefix(_) => None,
    })
}

/// The kind to write instead, if no pod's workload has this one.
fn meant_by(kind: &str) -> Option<&'static str> {
    let singular = kind.strip_suffix('s').unwrap_or(kind);
    if singular.eq_ignore_ascii_case("CronJob") {
        return Some("Job");
    }
    BUILT_IN_KINDS.into_iter().find(|&it| it != kind && it.eq_ignore_ascii_case(singular))
}

/// A key on which a selector's requirements cannot all hold.
pub fn contradicted_key(of: &Match) -> Option<&str> {
    of.selectors().into_iter().find_map(|Selector(requirements)| {
        let mut sorted: Vec<&Requirement> = requirements.iter().collect();
        sorted.sort_by_key(|it| &it.key);
        let mut of_one_key = sorted.chunk_by(|a, b| a.key == b.key);
        of_one_key.find(|it| !can_all_hold(it)).map(|it| &*it[0].key)
    })
}

fn can_all_hold(requirements: &[&Requirement]) -> bool {
    let tests = || requirements.iter().map(|it| &it.test);
    let passes_all = |value: Option<&str>| tests().all(|it| it.passes(value));
    match tests().find_map(|it| if let Test::In(values) = it { Some(values) } else { None }) {
        Some(values) => values.iter().any(|it| passes_all(Some(it))),
        // No label has this value, so it stands for all that are not named.
        None => passes_all(None) || passes_all(Some("\0")),
    }
}
