//! Whose a pod is, and whether it is detached from them.

use std::sync::Arc;

use super::{Annotations, ApiMetadata, Lenient, OwnerReference};
use crate::model::{Detachment, HASH_LABEL, Pod, ReplicaSetRef, Timestamp, text::one_line};

impl ApiMetadata {
    /// Fills in what the owner references and the marks say. `hash` is the pod's label of that name.
    pub fn describe_ownership(&self, pod: &mut Pod, hash: Option<&str>) {
        let annotation = |which: fn(&Annotations) -> &Lenient<String>| {
            which(self.annotations.as_ref()?).good().map(String::as_str)
        };
        let time = |which| annotation(which)?.parse::<Timestamp>().ok();
        let references = || self.owner_references.iter().flatten();
        let owner = references().find(|it| it.is_controller());
        let owner = owner.or_else(|| references().find(|it| it.is_replica_set()));
        pod.replica_set = owner.and_then(OwnerReference::replica_set);
        pod.replace_timed_out = time(|it| &it.replace_timed_out_at);
        if hash == Some(Detachment::MARKER) {
            // Should the annotation be lost, the ReplicaSet's name ends with the hash.
            let in_name = || Some(pod.replica_set.as_ref()?.name.rsplit_once('-')?.1);
            let former = annotation(|it| &it.former_hash).or_else(in_name);
            let at = time(|it| &it.detached_at);
            pod.detachment = former.map(|hash| Box::new(Detachment { hash: hash.into(), at }));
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

    fn replica_set(&self) -> Option<Arc<ReplicaSetRef>> {
        let name = self.name.as_deref().filter(|_| self.is_replica_set())?;
        let uid = self.uid.as_deref().unwrap_or_default().into();
        Some(Arc::new(ReplicaSetRef { name: name.into(), uid, controller: self.is_controller() }))
    }

    /// A Deployment names its `ReplicaSet` after itself and the template's hash.
    fn workload(&self, hash: Option<&str>) -> Option<Arc<str>> {
        let (kind, name) = (self.kind.as_deref()?, self.name.as_deref()?);
        let workload = match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(deployment) if self.is_replica_set() => format!("Deployment/{deployment}"),
            _ => format!("{kind}/{name}"),
        };
        Some(one_line(&workload).into())
    }
}
