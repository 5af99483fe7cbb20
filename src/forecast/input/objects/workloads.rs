//! Gathers the objects that decide whether a pod can be replaced first.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    forecast::input::fields::{Metadata, field},
    k8s::decode::{ApiClaim, ApiDeployment, ApiReplicaSet, ApiService},
    model::{Budget, Deployment, ReplicaSet, Selector, Workload},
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
                self.replica_sets.push((
                    key,
                    read.model(),
                    read.deployment().map(|it| it.0.into()),
                ));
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

    pub fn finish(self, budgets: &[Budget]) -> HashMap<ObjectKey, Result<Workload, String>> {
        let mut selectors: HashMap<Arc<str>, Arc<[(String, Selector)]>> = HashMap::new();
        let mut workload =
            |namespace: &Arc<str>, replica_set: ReplicaSet, owner: Option<Arc<str>>| {
                let key = |name: &str| (namespace.clone(), Arc::from(name));
                let deployment = owner
                    .map(|it| self.deployments.get(&key(&it)).ok_or(format!("Deployment {it}")));
                let exclusive_claim = replica_set
                    .claims
                    .iter()
                    .find(|it| self.shareable_claims.get(&key(it)) != Some(&true));
                if let Some(name) =
                    exclusive_claim.filter(|it| !self.shareable_claims.contains_key(&key(it)))
                {
                    return Err(format!("PersistentVolumeClaim {name}"));
                }
                let hash_selectors = selectors.entry(namespace.clone()).or_insert_with(|| {
                    let services = self.services.get(namespace).into_iter().flatten();
                    Workload::hash_selectors(
                        services,
                        budgets.iter().filter(|it| *it.namespace == **namespace),
                    )
                });
                Ok(Workload {
                    deployment: deployment.transpose()?.cloned(),
                    hash_selectors: hash_selectors.clone(),
                    exclusive_claim: exclusive_claim.cloned(),
                    replica_set,
                })
            };
        let sets = self.replica_sets.into_iter();
        sets.map(|(key, set, owner)| (key.clone(), workload(&key.0, set, owner))).collect()
    }
}
