//! What is checked before anything is changed: the permissions, the nodes, and pods that would be lost.

use indexmap::IndexMap;

use super::flags::DrainFlags;
use crate::{
    cli::{layout::some_of, output},
    engine::Scope,
    k8s::{
        Api, ApiError, Permission, list_pods, nodes_matching, nodes_named,
        writes::access_review::{self, TO_REPLACE_FIRST},
    },
    model::{Node, NodeName, Pod, ResourceVersion},
    policy::Policy,
};

/// How many pods an error names.
const NAMED: usize = 5;

const ALWAYS: [Permission; 11] = [
    Permission::new("get", "nodes"),
    Permission::new("list", "nodes"),
    Permission::new("watch", "nodes"),
    Permission::new("patch", "nodes"),
    Permission::new("get", "pods"),
    Permission::new("list", "pods"),
    Permission::new("watch", "pods"),
    Permission::new("create", "pods/eviction"),
    Permission::new("get", "deployments"),
    Permission::new("get", "statefulsets"),
    Permission::new("get", "persistentvolumeclaims"),
];

const TO_SELECT_NAMESPACES: [Permission; 2] =
    [Permission::new("list", "namespaces"), Permission::new("watch", "namespaces")];

/// It can do without these, at this price.
const OPTIONAL: [(&[Permission], &str); 4] = [
    (&[Permission::new("list", "volumeattachments")], "it cannot wait for volumes to be detached"),
    (
        &[Permission::new("get", "persistentvolumes")],
        "it waits even for a pod whose volume only this node has",
    ),
    (
        &[Permission::new("delete", "pods"), Permission::new("patch", "pods/status")],
        "an eviction that meets a conflict can take minutes, and a rule's deadline cannot override a PDB",
    ),
    (&[Permission::new("create", "events")], "it writes no Events"),
];

#[derive(Debug, thiserror::Error)]
pub enum PreflightError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("RBAC must allow this account, in all namespaces, to {0}")]
    MissingPermissions(String),
    #[error("there is no node {0:?}, as `kubectl get nodes` shows")]
    NoSuchNode(String),
    #[error("no node matches the selector, as `kubectl get nodes --show-labels` shows")]
    NoneSelected,
    #[error(
        "these pods have no controller, so nothing would make them again: {0}; --force evicts them all the same"
    )]
    BarePods(String),
}

/// Gives the nodes, in the order in which they are to be emptied.
pub async fn check(
    api: &Api,
    flags: &DrainFlags,
    policy: &Policy,
) -> Result<Vec<Node>, PreflightError> {
    check_permissions(api, policy).await?;
    let nodes = find_nodes(api, flags).await?;
    check_for_bare_pods(api, &flags.scope(&nodes)).await?;
    Ok(nodes)
}

async fn check_permissions(api: &Api, policy: &Policy) -> Result<(), PreflightError> {
    let mut needed = ALWAYS.to_vec();
    if policy.replacer().is_some() {
        needed.extend(TO_REPLACE_FIRST.iter().filter(|it| !ALWAYS.contains(it)));
    }
    if policy.reader_of_namespaces().is_some() {
        needed.extend(TO_SELECT_NAMESPACES);
    }
    let all = [&needed[..]].into_iter().chain(OPTIONAL.map(|(permissions, _)| permissions));
    let missing = access_review::missing(api, &all.collect::<Vec<_>>().concat()).await?;
    let missing_of = |wanted: &[Permission]| {
        let names: Vec<String> =
            wanted.iter().filter(|it| missing.contains(it)).map(ToString::to_string).collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    for (wanted, price) in OPTIONAL {
        if let Some(names) = missing_of(wanted) {
            output::warn(&format!("RBAC does not allow this account to {names}, so {price}"));
        }
    }
    missing_of(&needed).map_or(Ok(()), |names| Err(PreflightError::MissingPermissions(names)))
}

async fn find_nodes(api: &Api, flags: &DrainFlags) -> Result<Vec<Node>, PreflightError> {
    let nodes = match &flags.selector {
        Some(selector) => nodes_matching(api, &selector.text).await?,
        None => nodes_named(api, &flags.nodes).await?,
    };
    let by_name: IndexMap<NodeName, Node> =
        nodes.into_iter().map(|it| (it.name.clone(), it)).collect();
    match flags.nodes.iter().find(|it| !by_name.contains_key(it.as_str())) {
        Some(name) => Err(PreflightError::NoSuchNode(name.clone())),
        None if by_name.is_empty() => Err(PreflightError::NoneSelected),
        None => Ok(by_name.into_values().collect()),
    }
}

async fn check_for_bare_pods(api: &Api, scope: &Scope) -> Result<(), PreflightError> {
    let would_be_lost = |pod: &&Pod| pod.is_bare_and_running() && scope.is_to_move(pod);
    let mut bare = Vec::new();
    for node in scope.nodes.iter().filter(|_| !scope.evicts_bare_pods) {
        let list = list_pods(api, node, ResourceVersion::default()).await?;
        bare.extend(list.pods.iter().filter(would_be_lost).map(|pod| format!("{pod} on {node}")));
    }
    if bare.is_empty() {
        Ok(())
    } else {
        Err(PreflightError::BarePods(some_of(bare.iter(), NAMED)))
    }
}
