//! Reads a `ReplicaSet`, what surrounds it, and its pods, all within its namespace.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::OnceCell;

use crate::{
    engine::WorkloadState,
    k8s::{
        Api, ApiBudget, ApiError, Permission,
        decode::{ApiClaim, ApiDeployment, ApiReplicaSet, ApiService},
        reads::{
            GET_CLAIM, GET_DEPLOYMENT, GET_REPLICA_SET, LIST_BUDGETS, LIST_SERVICES, cached,
            list_some_pods,
        },
    },
    model::{ReplicaSetRef, ResourceVersion, Selector, Workload},
};

/// The reads of one namespace share a list of its Services and budgets for this long.
const SHARED_FOR: Duration = Duration::from_secs(5);

type HashSelectors = Arc<[(String, Selector)]>;
type Shared = (Instant, Arc<OnceCell<HashSelectors>>);

/// The latest [`Workload::hash_selectors`] of each namespace.
#[derive(Clone, Default)]
pub struct Selectors(Arc<Mutex<HashMap<String, Shared>>>);

#[derive(Deserialize)]
struct ItemList<T> {
    items: Option<Vec<T>>,
}

struct Namespace<'a> {
    api: &'a Api,
    name: &'a str,
}

/// `None` if the `ReplicaSet` is gone, or is no Deployment's kind.
pub async fn read_workload(
    api: &Api,
    namespace: &str,
    owner: &ReplicaSetRef,
    not_older_than: ResourceVersion,
    selectors: &Selectors,
) -> Result<Option<WorkloadState>, ApiError> {
    let namespace = Namespace { api, name: namespace };
    let read: Option<ApiReplicaSet> =
        namespace.find("/apis/apps/v1", GET_REPLICA_SET, &owner.name).await?;
    let read = read.filter(|it| it.is_alive(&owner.uid));
    let Some((read, (name, uid), selector)) =
        read.as_ref().and_then(|it| Some((it, it.deployment()?, it.selector()?)))
    else {
        return Ok(None);
    };
    let deployment: Option<ApiDeployment> =
        namespace.find("/apis/apps/v1", GET_DEPLOYMENT, name).await?;
    let replica_set = read.model();
    let workload = Workload {
        deployment: deployment.filter(|it| it.is_alive(uid)).map(|it| it.model()),
        hash_selectors: selectors.of(&namespace).await?,
        exclusive_claim: namespace.exclusive_claim(&replica_set.claims).await?,
        replica_set,
    };
    let params = cached(not_older_than).labels(&selector.to_string());
    let pods = list_some_pods(api, &namespace.collection("/api/v1", "pods"), &params).await?;
    let own = pods
        .into_replicas()
        .filter(|it| it.pod.replica_set.as_ref().is_some_and(|it| it.uid == owner.uid));
    Ok(Some(WorkloadState { workload, replicas: own.collect() }))
}

impl Selectors {
    async fn of(&self, namespace: &Namespace<'_>) -> Result<HashSelectors, ApiError> {
        let shared = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, (since, _)| since.elapsed() < SHARED_FOR);
            let new = || (Instant::now(), Arc::default());
            all.entry(namespace.name.to_owned()).or_insert_with(new).1.clone()
        };
        shared.get_or_try_init(|| namespace.hash_selectors()).await.cloned()
    }
}

impl Namespace<'_> {
    async fn hash_selectors(&self) -> Result<HashSelectors, ApiError> {
        let services = self.list("/api/v1", LIST_SERVICES, ApiService::into_selector).await?;
        let budgets = self.list("/apis/policy/v1", LIST_BUDGETS, ApiBudget::into_model).await?;
        Ok(Workload::hash_selectors(services.iter(), budgets.iter()))
    }

    async fn exclusive_claim(&self, claims: &[String]) -> Result<Option<String>, ApiError> {
        for name in claims {
            let claim: Option<ApiClaim> = self.find("/api/v1", GET_CLAIM, name).await?;
            if !claim.is_some_and(|it| it.is_shareable()) {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }

    async fn find<T: DeserializeOwned>(
        &self,
        root: &str,
        action: Permission,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        self.api
            .find(action, self.collection(root, action.resource).get(name, &GetParams::default()))
            .await
    }

    async fn list<T: DeserializeOwned, M>(
        &self,
        root: &str,
        action: Permission,
        model: fn(T) -> M,
    ) -> Result<Vec<M>, ApiError> {
        let request =
            self.collection(root, action.resource).list(&ListParams::default().match_any());
        let list: ItemList<T> = self.api.get(action, request).await?;
        Ok(list.items.into_iter().flatten().map(model).collect())
    }

    fn collection(&self, root: &str, resource: &str) -> Request {
        Request::new(format!("{root}/namespaces/{}/{resource}", self.name))
    }
}
