//! Whose a pod is, and whether it is detached from them.

use std::sync::Arc;

use serde::Deserialize;

use super::{Annotations, ApiMetadata, Lenient};
use crate::model::{
    DeploymentRef, Detachment, HASH_LABEL, Pod, ReplicaSetRef, Timestamp, deployment_name,
    text::one_line,
};

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub uid: Option<String>,
    pub controller: Option<bool>,
}

/// Whose an object is when none of its owners says that it is the controller.
#[derive(Clone, Copy)]
pub enum IfNoController {
    Nobody,
    /// A detached pod still belongs to its `ReplicaSet`.
    ReplicaSet,
    /// A snapshot that someone wrote need not mark the controller.
    FirstOwner,
}

/// Says whose an object is.
pub fn owner_among(
    references: &[OwnerReference],
    otherwise: IfNoController,
) -> Option<&OwnerReference> {
    let replica_set = || references.iter().find(|it| it.is_replica_set());
    match (references.iter().find(|it| it.is_controller()), otherwise) {
        (controller, IfNoController::Nobody) => controller,
        // A Deployment is the controller of a pod only while that is detached.
        (Some(controller), _) if controller.is_deployment() => replica_set().or(Some(controller)),
        (Some(controller), _) => Some(controller),
        (None, IfNoController::ReplicaSet) => replica_set(),
        (None, IfNoController::FirstOwner) => references.first(),
    }
}

impl ApiMetadata {
    pub fn owner_references(&self) -> &[OwnerReference] {
        self.owner_references.as_deref().unwrap_or_default()
    }

    /// Fills in what the owner references and the marks say. `hash` is the pod's label of that name.
    pub fn describe_ownership(&self, pod: &mut Pod, hash: Option<&str>) {
        let annotation = |which: fn(&Annotations) -> &Lenient<String>| {
            which(self.annotations.as_ref()?).good().map(String::as_str)
        };
        let time = |which| annotation(which)?.parse::<Timestamp>().ok();
        let owner = owner_among(self.owner_references(), IfNoController::ReplicaSet);
        pod.replica_set = owner.and_then(OwnerReference::replica_set);
        pod.replace_timed_out = time(|it| &it.replace_timed_out_at);
        let controller = owner_among(self.owner_references(), IfNoController::Nobody);
        let deployment = controller.and_then(OwnerReference::deployment);
        let is_marked = hash == Some(Detachment::MARKER);
        // The pod's tenant can write to its annotations, so the ReplicaSet's name has the last word.
        let in_name = pod.replica_set.as_ref().and_then(|it| Some(it.name.rsplit_once('-')?.1));
        if is_marked || (deployment.is_some() && in_name.is_some()) {
            let marks = |hash: &str| Detachment {
                hash: hash.into(),
                at: time(|it| &it.detached_at),
                available_before: annotation(|it| &it.available_before)
                    .and_then(|it| it.parse().ok()),
                deployment,
                until: time(|it| &it.detached_until),
                is_half_undone: !is_marked,
            };
            let former = in_name.or(annotation(|it| &it.former_hash));
            pod.detachment = former.map(marks).map(Box::new);
        }
        let hash = pod.detachment.as_ref().map(|it| &*it.hash).or(hash);
        pod.workload = owner.and_then(|it| it.workload(hash));
    }

    pub(super) fn hash(&self) -> Option<&str> {
        self.labels.as_ref()?.get(HASH_LABEL).map(String::as_str)
    }
}

impl OwnerReference {
    fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }

    fn is_replica_set(&self) -> bool {
        self.kind.as_deref() == Some("ReplicaSet")
    }

    fn is_deployment(&self) -> bool {
        self.kind.as_deref() == Some("Deployment")
            && self.api_version.as_deref().is_some_and(|it| it.starts_with("apps/"))
    }

    pub(super) fn deployment(&self) -> Option<DeploymentRef> {
        let name = self.name.as_deref().filter(|_| self.is_deployment())?;
        Some(DeploymentRef {
            name: name.into(),
            uid: self.uid.as_deref().unwrap_or_default().into(),
        })
    }

    fn replica_set(&self) -> Option<Arc<ReplicaSetRef>> {
        let name = self.name.as_deref().filter(|_| self.is_replica_set())?;
        let uid = self.uid.as_deref().unwrap_or_default().into();
        Some(Arc::new(ReplicaSetRef { name: name.into(), uid, controller: self.is_controller() }))
    }

    /// As `Kind/name`. For a Deployment's `ReplicaSet`, it is the Deployment.
    fn workload(&self, hash: Option<&str>) -> Option<Arc<str>> {
        let (kind, name) = (self.kind.as_deref()?, self.name.as_deref()?);
        let workload = match hash.and_then(|hash| deployment_name(name, hash)) {
            Some(deployment) if self.is_replica_set() => format!("Deployment/{deployment}"),
            _ => format!("{kind}/{name}"),
        };
        Some(one_line(&workload).into())
    }
}
