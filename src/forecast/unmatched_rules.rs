//! The parts of a policy that match nothing in a cluster, which are likely typos.

use std::{collections::HashSet, ptr};

use super::snapshot::Snapshot;
use crate::{
    cli::layout::some_of,
    model::{Labels, Selector},
    policy::{NO_OWNER, Pattern, Policy, Rule},
};

/// None for a snapshot that is only a part of a cluster, since every whole one has `kube-system`.
pub fn warnings(policy: &Policy, snapshot: &Snapshot) -> Vec<String> {
    if policy.written().is_empty() || !snapshot.namespaces.contains_key("kube-system") {
        return Vec::new();
    }
    // Replicas share their labels.
    let mut seen = HashSet::new();
    let pods = snapshot.pods.iter().chain(&snapshot.pending).map(|it| &*it.present.labels);
    let labels: [(&str, Vec<&Labels>); 3] = [
        ("namespace", snapshot.namespaces.values().collect()),
        ("node", snapshot.nodes.iter().map(|it| &it.node_info.labels).collect()),
        ("pod", pods.filter(|&it| seen.insert(ptr::from_ref(it))).collect()),
    ];
    let is_missing = |pattern: &&Pattern| match pattern {
        Pattern::Exact(name) => !snapshot.namespaces.contains_key(&**name),
        Pattern::Prefix(_) => !snapshot.namespaces.keys().any(|it| pattern.matches(it)),
    };
    let records = snapshot.pods.iter().chain(&snapshot.pending);
    let kinds: HashSet<_> = records.map(|it| it.pod.workload_kind().unwrap_or(NO_OWNER)).collect();
    let of_rule = |Rule { name, r#match, .. }: &Rule| {
        let missing = r#match.namespaces.iter().flatten().filter(is_missing);
        let missing: Vec<_> = missing.map(|it| format!("\"{it}\"")).collect();
        let mut warnings = Vec::new();
        if !missing.is_empty() {
            let missing = some_of(missing.iter(), 3);
            warnings
                .push(format!("rule {name:?} is for the namespace {missing}, which was not found"));
        }
        for (selector, (kind, all)) in r#match.selectors().into_iter().zip(&labels) {
            if *selector != Selector::default() && !all.iter().any(|it| selector.matches(it)) {
                warnings.push(format!("rule {name:?} has a {kind}Selector that no {kind} matches"));
            }
        }
        if r#match
            .owner_kinds
            .as_ref()
            .is_some_and(|own| own.iter().all(|it| !kinds.contains(&**it)))
        {
            warnings.push(format!("rule {name:?} has ownerKinds that no pod has"));
        }
        warnings
    };
    policy.written().iter().flat_map(of_rule).collect()
}
