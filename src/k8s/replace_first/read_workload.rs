//! Reads a Deployment, what surrounds it, and its pods, all within its namespace.

use std::{
    collections::{BTreeMap, HashMap},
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
    engine::{ReadWorkload, WorkloadState},
    k8s::{
        Api, ApiBudget, ApiError, Permission,
        decode::{ApiDeployment, ApiReplicaSet, ApiService},
        reads::{
            GET_DEPLOYMENT, GET_REPLICA_SET, LIST_BUDGETS, LIST_SERVICES, list_replicas, read_claim,
        },
    },
    model::{
        Budget, DeploymentRef, NamespaceSelectors, Replica, ReplicaSet, ReplicaSetRef,
        ResourceVersion, Workload, WorkloadKey,
    },
};

const APPS: &str = "/apis/apps/v1";

/// The reads of one namespace share a list of its Services and budgets for this long.
const SHARED_FOR: Duration = Duration::from_secs(5);

type Shared = (Instant, Arc<OnceCell<Arc<NamespaceSelectors>>>);

/// The latest [`NamespaceSelectors`] of each namespace.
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

/// `None` if the workload is no Deployment, or that has gone.
pub async fn read_workload(
    api: &Api,
    call: &ReadWorkload,
    selectors: &Selectors,
) -> Result<Option<WorkloadState>, ApiError> {
    let namespace = Namespace { api, name: &call.workload.namespace };
    let (mut replica_sets, mut owner) = (BTreeMap::new(), None);
    for reference in &call.replica_sets {
        let read = namespace.replica_set(reference).await?;
        if let Some((_, controller)) = &read {
            let Some(controller) = controller else {
                return Ok(None);
            };
            owner = Some(controller.clone());
        }
        replica_sets.insert(reference.uid.clone(), read.map(|(set, _)| set));
    }
    let Some(read) = namespace.deployment(&call.workload, owner.as_ref()).await? else {
        return Ok(None);
    };
    let selectors = selectors.of(&namespace).await?;
    let (mut replicas, version) =
        list_replicas(api, namespace.name, &read.selector(), call.not_older_than).await?;
    replicas.retain(|it| WorkloadKey::of(&it.pod) == call.workload);
    // A pod of another revision is no replacement if its ReplicaSet is about to delete it.
    for reference in replicas.iter().filter_map(|it| it.pod.replica_set.as_ref()) {
        if !replica_sets.contains_key(&reference.uid) {
            let read = namespace.replica_set(reference).await?;
            replica_sets.insert(reference.uid.clone(), read.map(|(set, _)| set));
        }
    }
    let is_budget_behind =
        call.recounts_budgets && namespace.is_a_budget_behind(&replicas, version).await?;
    let workload = Workload { deployment: Some(read.model()), replica_sets, selectors };
    Ok(Some(WorkloadState { workload, replicas, is_budget_behind }))
}

impl Selectors {
    async fn of(&self, namespace: &Namespace<'_>) -> Result<Arc<NamespaceSelectors>, ApiError> {
        let shared = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, (since, _)| since.elapsed() < SHARED_FOR);
            let new = || (Instant::now(), Arc::default());
            all.entry(namespace.name.to_owned()).or_insert_with(new).1.clone()
        };
        shared.get_or_try_init(|| namespace.selectors()).await.cloned()
    }
}

impl Namespace<'_> {
    /// The `ReplicaSet`, unless it has gone, with its Deployment if it has one.
    async fn replica_set(
        &self,
        reference: &ReplicaSetRef,
    ) -> Result<Option<(ReplicaSet, Option<DeploymentRef>)>, ApiError> {
        let read: Option<ApiReplicaSet> = self.find(APPS, GET_REPLICA_SET, &reference.name).await?;
        let Some(read) = read.filter(|it| it.is_alive(&reference.uid)) else {
            return Ok(None);
        };
        let mut set = read.model();
        set.exclusive_claim = self.exclusive_claim(&set.template.claims).await?;
        Ok(Some((set, read.deployment())))
    }

    /// With no `owner`, as when the `ReplicaSet`s have gone, it is found by the workload's name.
    async fn deployment(
        &self,
        workload: &WorkloadKey,
        owner: Option<&DeploymentRef>,
    ) -> Result<Option<ApiDeployment>, ApiError> {
        let Some(name) = owner.map(|it| &*it.name).or(workload.name.strip_prefix("Deployment/"))
        else {
            return Ok(None);
        };
        let read: Option<ApiDeployment> = self.find(APPS, GET_DEPLOYMENT, name).await?;
        let is_owner = |read: &ApiDeployment| owner.is_none_or(|it| *it == read.model().reference);
        Ok(read.filter(|it| !it.is_being_deleted() && is_owner(it)))
    }

    /// Whether a budget of these pods counts more healthy pods than there are, and so allows too much.
    /// A busy controller manager can take seconds to see that a `ReplicaSet` has deleted one.
    async fn is_a_budget_behind(
        &self,
        replicas: &[Replica],
        version: ResourceVersion,
    ) -> Result<bool, ApiError> {
        let labels = || replicas.iter().filter_map(|it| it.pod.labels.as_deref());
        for budget in self.budgets().await?.into_iter().filter(|it| it.allowed > 0) {
            if let Some(selector) = budget.selector.filter(|it| labels().any(|own| it.matches(own)))
            {
                let (selected, _) = list_replicas(self.api, self.name, &selector, version).await?;
                if selected.iter().filter(|it| it.pod.ready).count() < budget.healthy as usize {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn selectors(&self) -> Result<Arc<NamespaceSelectors>, ApiError> {
        let services = self.list("/api/v1", LIST_SERVICES, ApiService::into_selector).await?;
        Ok(Arc::new(NamespaceSelectors::new(services.iter(), self.budgets().await?.iter())))
    }

    async fn budgets(&self) -> Result<Vec<Budget>, ApiError> {
        self.list("/apis/policy/v1", LIST_BUDGETS, ApiBudget::into_model).await
    }

    async fn exclusive_claim(&self, claims: &[String]) -> Result<Option<String>, ApiError> {
        for name in claims {
            let claim = read_claim(self.api, self.name, name).await?;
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
