//! Finds the leader's pod through the Lease, and reaches it by a port-forward.

use std::{fmt, future::ready};

use futures::FutureExt;
use http::StatusCode;
use kube::{
    api::{GetParams, ListParams},
    core::Request,
};
use serde_json::Value;

use super::{
    StatusError,
    exchange::{self, HttpReply},
};
use crate::k8s::{
    Api, ApiError, Permission,
    writes::lease::{NAME, NAME_LABEL},
};

const LEASES: Resource = Resource { root: "/apis/coordination.k8s.io/v1", name: "leases" };
const PODS: Resource = Resource { root: "/api/v1", name: "pods" };

/// That of `--listen`, unless the pod has a port named `metrics`.
const DEFAULT_PORT: u16 = 8080;

/// What the user said of the Lease.
#[derive(Clone, Debug)]
pub struct LeaseChoice {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

pub struct Leader {
    namespace: String,
    pod: String,
    port: u16,
}

#[derive(Clone, Copy)]
struct Resource {
    root: &'static str,
    name: &'static str,
}

impl Leader {
    pub async fn find(api: &Api, choice: &LeaseChoice) -> Result<Self, StatusError> {
        let leases = choice.leases(api).await?;
        let held: Vec<&Value> = leases.iter().filter(|it| holder(it).is_some()).collect();
        let mut leaders = Vec::new();
        for lease in &held {
            leaders.extend(Self::holding(api, lease).await?);
        }
        if leaders.len() > 1 {
            let names: Vec<String> = leaders.iter().map(ToString::to_string).collect();
            return Err(StatusError::Several(names.join(", ")));
        }
        match leaders.pop() {
            Some(leader) => Ok(leader),
            None => Err(choice.why_no_leader(api, held.first().copied().or(leases.first())).await),
        }
    }

    /// `None` if the holder is no pod of the Lease's namespace.
    async fn holding(api: &Api, lease: &Value) -> Result<Option<Self>, ApiError> {
        let (namespace, identity) = (place_of(lease).0, holder(lease).unwrap_or_default());
        let name = identity.rsplit_once('_').map_or(identity, |(pod, _)| pod);
        Ok(PODS.find(api, namespace, name).await?.map(|pod| {
            let ports = containers(&pod).filter_map(|it| it["ports"].as_array()).flatten();
            let port = ports
                .filter(|it| it["name"] == "metrics")
                .find_map(|it| it["containerPort"].as_u64()?.try_into().ok());
            Self {
                namespace: namespace.into(),
                pod: name.into(),
                port: port.unwrap_or(DEFAULT_PORT),
            }
        }))
    }

    pub async fn get(&self, api: &Api, path: &str) -> Result<HttpReply, StatusError> {
        let Self { namespace, pod, port } = self;
        let mut forwarder = match api.port_forward(namespace, pod, *port).await {
            Ok(forwarder) => forwarder,
            Err(error) if error.has_code(StatusCode::FORBIDDEN) => {
                return Err(StatusError::NoPortForward {
                    namespace: namespace.clone(),
                    pod: pod.clone(),
                });
            }
            Err(error) => return Ok(Err(error.to_string())),
        };
        let stream = forwarder.take_stream(*port).expect("the port that was asked for");
        let reply = exchange::get(ready(Ok(stream)), path).await;
        // The kubelet's words say more than the broken stream does.
        let complaint = forwarder.take_error(*port).and_then(FutureExt::now_or_never).flatten();
        forwarder.abort();
        Ok(reply.map_err(|cause| complaint.unwrap_or(cause)))
    }
}

impl fmt::Display for Leader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.pod)
    }
}

impl LeaseChoice {
    /// Those with the label. For a user who may not list them, or a Lease that lacks it, those
    /// with the name in the usual namespaces.
    async fn leases(&self, api: &Api) -> Result<Vec<Value>, ApiError> {
        let (mut leases, mut denial) = (Vec::new(), None);
        let mut unless_denied = |result: Result<Vec<Value>, ApiError>| match result {
            Err(error) if error.has_code(StatusCode::FORBIDDEN) => {
                denial = Some(error);
                Ok(Vec::new())
            }
            result => result.inspect(|_| denial = None),
        };
        let label = format!("{NAME_LABEL}={NAME}");
        leases.extend(unless_denied(LEASES.list(api, self.namespace.as_deref(), &label).await)?);
        leases.retain(|it| self.name.as_ref().is_none_or(|name| name == place_of(it).1));
        let usual = [api.namespace(), NAME];
        for namespace in self.namespace.as_deref().map_or(usual.to_vec(), |it| vec![it]) {
            if leases.is_empty() {
                let found = LEASES.find(api, namespace, self.name.as_deref().unwrap_or(NAME)).await;
                leases.extend(unless_denied(found.map(Vec::from_iter))?);
            }
        }
        denial.filter(|_| leases.is_empty()).map_or(Ok(leases), Err)
    }

    /// A Lease outlives its controller, so the controller's pods are asked about too.
    async fn why_no_leader(&self, api: &Api, lease: Option<&Value>) -> StatusError {
        let namespace = lease.map(|it| place_of(it).0).or(self.namespace.as_deref());
        let label = format!("{NAME_LABEL}={NAME},app.kubernetes.io/component=controller");
        let listed = PODS.list(api, namespace, &label).await;
        let unsure = if listed.is_ok() {
            ""
        } else {
            " (one in shadow mode shows only to those who may list pods)"
        };
        let pods = listed.unwrap_or_default();
        if !pods.is_empty() && pods.iter().all(is_in_shadow_mode) {
            let (namespace, name) = place_of(&pods[0]);
            return StatusError::Shadow(format!("{namespace}/{name}"));
        }
        let Some(lease) = lease else {
            let Some(pod) = pods.first() else {
                let place = namespace.map_or("cluster".into(), |it| format!("namespace {it}"));
                return StatusError::NoController(format!("in the {place}{unsure}"));
            };
            let (namespace, cause) = (place_of(pod).0.to_owned(), "it has no Lease".to_owned());
            return StatusError::NoLeader { namespace, cause };
        };
        let (namespace, name) = place_of(lease);
        let cause = match holder(lease) {
            Some(holder) => format!(
                "{holder}, the holder of the Lease {name}, is no pod of its namespace. If it runs \
                 outside the cluster, use --endpoint"
            ),
            None => format!("nobody holds the Lease {name}"),
        };
        StatusError::NoLeader { namespace: namespace.to_owned(), cause }
    }
}

impl Resource {
    fn requests(self, namespace: Option<&str>) -> Request {
        let scope = namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default();
        Request::new(format!("{}{scope}/{}", self.root, self.name))
    }

    async fn find(self, api: &Api, namespace: &str, name: &str) -> Result<Option<Value>, ApiError> {
        let request = self.requests(Some(namespace)).get(name, &GetParams::default());
        api.find(Permission::new("get", self.name), request).await
    }

    /// From the watch cache, as etcd would scan every object for the label.
    async fn list(
        self,
        api: &Api,
        namespace: Option<&str>,
        label: &str,
    ) -> Result<Vec<Value>, ApiError> {
        let request =
            self.requests(namespace).list(&ListParams::default().labels(label).match_any());
        let mut list: Value = api.get(Permission::new("list", self.name), request).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }
}

/// Its namespace and its name.
fn place_of(object: &Value) -> (&str, &str) {
    let field = |name| object["metadata"][name].as_str().unwrap_or_default();
    (field("namespace"), field("name"))
}

fn holder(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|it| !it.is_empty())
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod["spec"]["containers"].as_array().into_iter().flatten()
}

fn is_in_shadow_mode(pod: &Value) -> bool {
    containers(pod).filter_map(|it| it["args"].as_array()).flatten().any(|it| it == "--mode=shadow")
}
