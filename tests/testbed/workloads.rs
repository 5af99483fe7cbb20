//! Deployments that really run: their controllers, the scheduler, and a stand-in for the kubelets.

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    client::Client,
    control_plane::{ControlPlane, NODE_MONITOR_ASLEEP, UNLIMITED},
    endpoints::Endpoints,
    kubelets::Kubelets,
    objects::node_path,
    process::Process,
};

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,disruption-controller,daemonset-controller,\
                           endpointslice-controller,resourcequota-controller,garbage-collector-controller";

const STOCK_CONTROLLERS: &str = "statefulset-controller,job-controller,persistentvolume-binder-controller,\
                                 node-lifecycle-controller,taint-eviction-controller";

/// All that it takes to run a Deployment. The control plane's own rate limits are lifted.
pub struct Runners {
    pub kubelets: Kubelets,
    pub endpoints: Endpoints,
    controller_manager: Process,
    _scheduler: Process,
}

impl Runners {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        Self::beside(plane, plane.start_controllers(CONTROLLERS, &UNLIMITED)?).await
    }

    /// As on a cluster that nobody has changed: with `StatefulSet`s, Jobs and the built-in taint controller.
    pub async fn start_stock(plane: &ControlPlane) -> Result<Self> {
        let (all, flags) = (
            format!("{CONTROLLERS},{STOCK_CONTROLLERS}"),
            [&UNLIMITED[..], &NODE_MONITOR_ASLEEP].concat(),
        );
        Self::beside(plane, plane.start_controllers(&all, &flags)?).await
    }

    async fn beside(plane: &ControlPlane, controller_manager: Process) -> Result<Self> {
        Ok(Self {
            controller_manager,
            _scheduler: plane.start_scheduler(&UNLIMITED)?,
            kubelets: Kubelets::start(&plane.client).await?,
            endpoints: Endpoints::watch(&plane.client).await?,
        })
    }

    /// Starts the controller manager again, with its stock rate limits. It need not be ready yet on return.
    pub fn limit_rates(&mut self, plane: &ControlPlane) -> Result<()> {
        self.controller_manager.signal(Signal::KILL)?;
        self.controller_manager = plane.start_controllers(CONTROLLERS, &[])?;
        Ok(())
    }
}

/// A Deployment whose pods run only on the nodes of the pool that is named as its namespace.
pub fn deployment(namespace: &str, name: &str, replicas: usize) -> Value {
    let spec = json!({"nodeSelector": {"pool": namespace}, "containers": [{"name": "main", "image": "none"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    })
}

impl Client {
    pub async fn add_namespace(&self, name: &str) -> Result<Value> {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
    }

    /// A node that the scheduler can use.
    pub async fn add_pool_node(&self, name: &str, pool: &str) -> Result<Value> {
        self.add_node(name).await?;
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
        let changes =
            json!({"metadata": {"labels": {"pool": pool}}, "status": {"allocatable": room}});
        self.patch(&format!("{}/status", node_path(name)), &changes).await
    }

    /// Creates a [`deployment`], its Service, and a budget with this spec unless that is null.
    pub async fn deploy(&self, deployment: &Value, budget: &Value) -> Result<()> {
        let (metadata, selector) = (&deployment["metadata"], &deployment["spec"]["selector"]);
        self.create(deployment).await?;
        let spec = json!({"clusterIP": "None", "selector": selector["matchLabels"], "ports": [{"port": 80}]});
        self.create(
            &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
        )
        .await?;
        if !budget.is_null() {
            let mut spec = budget.clone();
            spec["selector"] = selector.clone();
            let kind = "PodDisruptionBudget";
            self.create(&json!({"apiVersion": "policy/v1", "kind": kind, "metadata": metadata, "spec": spec})).await?;
        }
        Ok(())
    }
}
