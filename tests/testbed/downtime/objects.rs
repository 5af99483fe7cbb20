//! The Kubernetes objects of one copy of a case.

use serde_json::{Value, json};

use super::case::{Amount, Case, Change, Constraint, Limit, Strategy, Topology};
use crate::{kubelets::BROKEN_IMAGE, snapshots::node, workloads::deployment};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub struct Objects<'a> {
    pub case: &'a Case,
    pub namespace: &'a str,
}

impl Objects<'_> {
    pub fn node_name(&self, number: usize) -> String {
        format!("{}-{number}", self.namespace)
    }

    pub fn node(&self, number: usize) -> Value {
        let (pool, zone) = (self.namespace, self.case.zones[number]);
        let labels = format!("metadata: {{labels: {{pool: {pool}, {ZONE}: zone-{zone}}}}}");
        node(&self.node_name(number), &labels)
    }

    pub fn deployment(&self, number: usize) -> Value {
        let (wanted, name) = (&self.case.deployments[number], app(number));
        let mut object = deployment(self.namespace, &name, wanted.placement.len());
        object["spec"]["strategy"] = match wanted.strategy {
            Strategy::Recreate => json!({"type": "Recreate"}),
            Strategy::RollingUpdate { max_surge, max_unavailable } => json!({
                "rollingUpdate": {"maxSurge": amount(max_surge), "maxUnavailable": amount(max_unavailable)},
            }),
        };
        let template = &mut object["spec"]["template"];
        let labels = &mut template["metadata"]["labels"];
        labels["team"] = "shop".into();
        labels["pdb-timeout"] =
            if self.case.pdb_timeout_is_never { "never" } else { "short" }.into();

        let (spec, own_pods) = (&mut template["spec"], json!({"matchLabels": {"app": name}}));
        let preferred = wanted.preference.iter().zip(1..).map(|(&node, rank)| {
            let is_node =
                json!({"key": HOSTNAME, "operator": "In", "values": [self.node_name(node)]});
            json!({"weight": rank * rank, "preference": {"matchExpressions": [is_node]}})
        });
        spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            preferred.collect();
        match wanted.constraint {
            Some(Constraint::Spread { over, honors_taints, by_revision }) => {
                spec["topologySpreadConstraints"] = json!([{
                    "topologyKey": key(over),
                    "maxSkew": 1,
                    "whenUnsatisfiable": "DoNotSchedule",
                    "labelSelector": own_pods,
                    "nodeTaintsPolicy": if honors_taints { "Honor" } else { "Ignore" },
                    "matchLabelKeys": by_revision.then_some(["pod-template-hash"]),
                }]);
            }
            Some(Constraint::AntiAffinity(over)) => {
                spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!([{"topologyKey": key(over), "labelSelector": own_pods}]);
            }
            None => {}
        }
        object
    }

    /// Places a replica. Its deletion cost breaks the `ReplicaSet`'s ties in a scale-down.
    pub fn binding(&self, pod: &str, node: usize, deletion_cost: usize) -> Value {
        let annotations =
            json!({"controller.kubernetes.io/pod-deletion-cost": deletion_cost.to_string()});
        json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": self.namespace, "name": pod, "annotations": annotations},
            "target": {"kind": "Node", "name": self.node_name(node)},
        })
    }

    pub fn budgets(&self) -> impl Iterator<Item = Value> {
        self.case.budgets.iter().enumerate().map(|(number, budget)| {
            let mut spec = match budget.limit {
                Limit::MinAvailable(it) => json!({"minAvailable": amount(it)}),
                Limit::MaxUnavailable(it) => json!({"maxUnavailable": amount(it)}),
            };
            let apps: Vec<_> = budget.deployments.iter().copied().map(app).collect();
            spec["selector"]["matchExpressions"] =
                json!([{"key": "app", "operator": "In", "values": apps}]);
            self.object("policy/v1", "PodDisruptionBudget", &format!("budget-{number}"), &spec)
        })
    }

    pub fn quota(&self) -> Option<Value> {
        let pods: usize = self.case.deployments.iter().map(|it| it.placement.len()).sum();
        let spec = json!({"hard": {"pods": pods + self.case.spare_quota?}});
        Some(self.object("v1", "ResourceQuota", "pods", &spec))
    }

    /// It is for no node, so it deletes any pod that it adopts.
    pub fn daemon_set(&self) -> Option<Value> {
        let labels = json!({"team": "shop"});
        let pod = json!({"nodeSelector": {"pool": "none"}, "containers": [{"name": "main", "image": "none"}]});
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        self.case.has_daemon_set.then(|| self.object("apps/v1", "DaemonSet", "agent", &spec))
    }

    fn object(&self, version: &str, kind: &str, name: &str, spec: &Value) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": name});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    }
}

/// A merge patch for the Deployment.
pub fn patch(change: Change) -> Value {
    let image =
        |image| json!({"template": {"spec": {"containers": [{"name": "main", "image": image}]}}});
    let spec = match change {
        Change::Scale(replicas) => json!({"replicas": replicas}),
        Change::Rollout => image("next"),
        Change::StalledRollout => image(BROKEN_IMAGE),
        Change::Pause => json!({"paused": true}),
    };
    json!({"spec": spec})
}

fn app(number: usize) -> String {
    format!("app-{number}")
}

fn key(topology: Topology) -> &'static str {
    match topology {
        Topology::Zone => ZONE,
        Topology::Hostname => HOSTNAME,
    }
}

fn amount(amount: Amount) -> Value {
    match amount {
        Amount::Pods(pods) => pods.into(),
        Amount::Percent(percent) => format!("{percent}%").into(),
    }
}
