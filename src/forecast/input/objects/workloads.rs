//! Gathers the objects that decide whether a pod can be replaced first.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    forecast::{
        input::fields::{Metadata, field},
        snapshot::replica_set_uid,
    },
    k8s::decode::{ApiClaim, ApiDeployment, ApiReplicaSet, ApiService},
    model::{Budget, Deployment, NamespaceSelectors, ReplicaSet, Selector, Workload},
};

/// A namespace and a name.
type ObjectKey = (Arc<str>, Arc<str>);

#[derive(Default)]
pub struct Workloads {
    /// Each with the name of its Deployment.
    replica_sets: Vec<(ObjectKey, ReplicaSet, Option<Arc<str>>)>,
    deployments: HashMap<ObjectKey, Deployment>,
    services: HashMap<Arc<str>, Vec<(String, Selector)>>,
    shareable_claims: HashMap<ObjectKey, bool>,
}

impl Workloads {
    pub const KINDS: [&str; 4] = ["ReplicaSet", "Deployment", "Service", "PersistentVolumeClaim"];

    /// Takes an object of one of [`Self::KINDS`].
    pub fn add(&mut self, kind: &str, metadata: &Metadata, object: &Value) -> Result<(), String> {
        let key: ObjectKey = (metadata.namespace_or("default").into(), metadata.name()?.into());
        match kind {
            "ReplicaSet" => {
                let read: ApiReplicaSet = field(object, "")?;
                self.replica_sets.push((key, read.model(), read.deployment().map(|it| it.name)));
            }
            "Deployment" => {
                drop(self.deployments.insert(key, field::<ApiDeployment>(object, "")?.model()));
            }
            "Service" => {
                self.services
                    .entry(key.0)
                    .or_default()
                    .push(field::<ApiService>(object, "")?.into_selector());
            }
            _ => drop(
                self.shareable_claims.insert(key, field::<ApiClaim>(object, "")?.is_shareable()),
            ),
        }
        Ok(())
    }

    /// The workload of each `ReplicaSet`, with all its revisions. An error names what was not read.
    pub fn finish(
        mut self,
        budgets: &[Budget],
    ) -> HashMap<ObjectKey, Result<Arc<Workload>, String>> {
        let mut selectors: HashMap<Arc<str>, Arc<NamespaceSelectors>> = HashMap::new();
        let mut workloads: HashMap<ObjectKey, Workload> = HashMap::new();
        let mut owners = Vec::new();
        for (key, mut set, owner) in std::mem::take(&mut self.replica_sets) {
            let namespace = &key.0;
            let owner = owner.map(|name| (namespace.clone(), name));
            let claim = self.exclusive_claim(namespace, &set).map(|it| set.exclusive_claim = it);
            if let Some((owner, deployment)) =
                owner.as_ref().and_then(|it| self.deployments.get_key_value(it))
            {
                let selectors = selectors.entry(namespace.clone()).or_insert_with(|| {
                    let services = self.services.get(namespace).into_iter().flatten();
                    let budgets = budgets.iter().filter(|it| *it.namespace == **namespace);
                    Arc::new(NamespaceSelectors::new(services, budgets))
                });
                let workload = workloads.entry(owner.clone()).or_default();
                (workload.deployment, workload.selectors) =
                    (Some(deployment.clone()), selectors.clone());
                workload.replica_sets.insert(replica_set_uid(namespace, &key.1), Some(set));
            }
            owners.push((key, claim.map(|()| owner)));
        }
        let workloads: HashMap<_, _> =
            workloads.into_iter().map(|(key, it)| (key, Arc::new(it))).collect();
        let workload_of = |owner: Option<ObjectKey>| match owner {
            None => Ok(Arc::default()),
            Some(key) => workloads.get(&key).cloned().ok_or(format!("Deployment {}", key.1)),
        };
        owners.into_iter().map(|(key, owner)| (key, owner.and_then(workload_of))).collect()
    }

    fn exclusive_claim(
        &self,
        namespace: &Arc<str>,
        set: &ReplicaSet,
    ) -> Result<Option<String>, String> {
        for name in &set.template.claims {
            match self.shareable_claims.get(&(namespace.clone(), name.as_str().into())) {
                None => return Err(format!("PersistentVolumeClaim {name}")),
                Some(false) => return Ok(Some(name.clone())),
                Some(true) => {}
            }
        }
        Ok(None)
    }
}
