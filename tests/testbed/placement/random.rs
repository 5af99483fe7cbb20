//! Random clusters and pods, from few enough values that the rules run into one another.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    client::{Client, path_of},
    objects::{taint, yaml},
};

pub(super) const NAMESPACES: [&str; 3] = ["default", "shop", "batch"];
const APPS: [&str; 4] = ["web", "db", "cache", "queue"];
pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
const TOPOLOGIES: [&str; 5] = [HOSTNAME, HOSTNAME, ZONE, ZONE, "disk"];
const EFFECTS: [&str; 4] = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const OVERHEAD: &str = "{cpu: 250m, memory: 120Mi}";

/// What every cluster has.
pub fn fixtures() -> [Value; 3] {
    [
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: paid}}}",
        "{apiVersion: v1, kind: Namespace, metadata: {name: batch, labels: {tier: free}}}",
        &format!("{{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: heavy}}, handler: heavy, overhead: {{podFixed: {OVERHEAD}}}}}"),
    ]
    .map(yaml)
}

pub struct Random {
    pub(super) rng: fastrand::Rng,
    seed: u64,
    pub(super) nodes: u32,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self { nodes: rng.u32(3..=16), rng, seed }
    }

    /// Replaces the nodes, the storage and the pods.
    pub async fn populate(&mut self, client: &Client) -> Result<()> {
        for namespace in NAMESPACES {
            client
                .delete(&format!("/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0"))
                .await?;
        }
        client.delete("/api/v1/nodes").await?;
        for index in 0..self.nodes {
            client.create(&self.node(index)).await?;
        }
        self.populate_storage(client).await?;
        for index in 0..self.rng.u32(0..=3 * self.nodes) {
            let mut pod = self.pod(&format!("resident-{index}"));
            pod["spec"]["nodeName"] = self.node_name().into();
            let path = path_of(&client.create(&pod).await?)?;
            match self.rng.u8(0..10) {
                0 => client.delete(&path).await?,
                1 => {
                    client
                        .patch(
                            &format!("{path}/status"),
                            &json!({"status": {"phase": "Succeeded"}}),
                        )
                        .await?
                }
                _ => continue,
            };
        }
        Ok(())
    }

    /// A Pod or a `ReplicaSet` of one, whose pods the scheduler spreads by default.
    pub fn manifest(&mut self, index: u64) -> Value {
        let pod = self.pod(&format!("probe-{}-{index}", self.seed));
        if self.chance(65) {
            return pod;
        }
        let labels = &pod["metadata"]["labels"];
        let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": pod["metadata"], "spec": spec})
    }

    fn node(&mut self, index: u32) -> Value {
        let name = format!("n{index}");
        let mut labels = json!({HOSTNAME: name});
        self.maybe(85, &mut labels[ZONE], |it| it.pick(&["a", "b", "c"]));
        self.maybe(70, &mut labels["disk"], |it| it.pick(&["ssd", "hdd", ""]));
        self.maybe(60, &mut labels["gen"], |it| it.pick(&["2", "5", "10", "07", "x"]));
        let mut taints = Vec::new();
        for key in ["team=red", "level=5", "spot"] {
            if self.chance(14) {
                taints.push(taint(&format!("{key}:{}", self.pick(&EFFECTS))).unwrap());
            }
        }
        let mut room = json!({
            "cpu": self.pick(&["2", "3500m", "8", "16"]),
            "memory": self.pick(&["4Gi", "8e9", "16G", "32Gi"]),
            "pods": self.pick(&["3", "110", "110", "110"]),
        });
        self.maybe(50, &mut room["example.com/gpu"], |it| it.pick(&["1", "4"]));
        self.maybe(70, &mut room["ephemeral-storage"], |it| it.pick(&["1Gi", "100Gi"]));
        self.maybe(50, &mut room["hugepages-2Mi"], |it| it.pick(&["4Mi", "1Gi"]));
        without_nulls(json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.chance(8)},
            "status": {"capacity": room, "allocatable": room},
        }))
    }

    fn pod(&mut self, name: &str) -> Value {
        let mut labels = json!({"app": self.pick(&APPS)});
        self.maybe(80, &mut labels["rev"], |it| it.pick(&["1", "2"]));
        let mut spec = self.containers();
        self.maybe(45, &mut spec["volumes"], Self::volumes);
        spec["tolerations"] = self.several(0..=3, Self::toleration);
        self.maybe(
            10,
            &mut spec["nodeSelector"],
            |it| json!({"disk": it.pick(&["ssd", "hdd", ""])}),
        );
        let affinity = &mut spec["affinity"];
        self.maybe(
            25,
            &mut affinity["nodeAffinity"][REQUIRED],
            |it| json!({"nodeSelectorTerms": it.several(1..=2, Self::node_term)}),
        );
        self.maybe(30, &mut affinity["nodeAffinity"][PREFERRED], |it| {
            it.several(
                1..=3,
                |it| json!({"weight": it.rng.u8(1..=100), "preference": it.node_term()}),
            )
        });
        for side in ["podAffinity", "podAntiAffinity"] {
            self.maybe(15, &mut affinity[side][REQUIRED], |it| it.several(1..=2, Self::pod_term));
            self.maybe(20, &mut affinity[side][PREFERRED], |it| {
                it.several(
                    1..=2,
                    |it| json!({"weight": it.rng.u8(1..=100), "podAffinityTerm": it.pod_term()}),
                )
            });
        }
        let mut spread = Vec::new();
        for (key, when) in [HOSTNAME, ZONE, "disk"]
            .into_iter()
            .flat_map(|key| [(key, "DoNotSchedule"), (key, "ScheduleAnyway")])
        {
            if self.chance(13) {
                spread.push(self.spread(key, when));
            }
        }
        spec["topologySpreadConstraints"] = spread.into();
        let metadata = json!({"name": name, "namespace": self.pick(&NAMESPACES), "labels": labels});
        without_nulls(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        )
    }

    /// A spec with what takes up room.
    fn containers(&mut self) -> Value {
        let (pod_level, host_network) = (self.chance(12), self.chance(8));
        let mut spec = json!({"containers": [], "initContainers": [], "hostNetwork": host_network});
        let (main, init) = (self.rng.u32(1..=2), self.pick(&[0, 0, 0, 1, 2, 3]));
        for index in 0..main + init {
            let mut container = json!({"name": format!("c{index}"), "image": "app"});
            container["resources"] = self.resources(pod_level);
            self.maybe(18, &mut container["ports"], |it| {
                // The containers of one pod may not take the same port.
                let port = 8080 + index;
                json!([{
                    "containerPort": port,
                    "hostPort": if host_network { None } else { Some(port) },
                    "protocol": it.pick(&[None, Some("TCP"), Some("UDP")]),
                    "hostIP": it.pick(&[None, Some("0.0.0.0"), Some("127.0.0.1"), Some("127.0.0.2")]),
                }])
            });
            if index >= main {
                self.maybe(50, &mut container["restartPolicy"], |_| "Always");
            }
            let list = if index < main { "containers" } else { "initContainers" };
            spec[list].as_array_mut().unwrap().push(container);
        }
        if pod_level {
            let sides = self.pick(&[&["requests"][..], &["limits"], &["requests", "limits"]]);
            for (side, cpu, memory) in [("requests", "1", "1Gi"), ("limits", "3", "6Gi")] {
                if sides.contains(&side) {
                    self.maybe(75, &mut spec["resources"][side]["cpu"], |_| cpu);
                    self.maybe(75, &mut spec["resources"][side]["memory"], |_| memory);
                }
            }
        }
        if self.chance(10) {
            (spec["runtimeClassName"], spec["overhead"]) = ("heavy".into(), yaml(OVERHEAD));
        }
        spec
    }

    /// `modest` ones stay within any pod-level resources.
    fn resources(&mut self, modest: bool) -> Value {
        let mut resources = json!({});
        let cpu = [json!("100m"), json!(0), json!(0.25), json!("0.0001"), json!(1), json!("1500m")];
        let memory = [json!("64Mi"), json!("1500m"), json!("1G"), json!("1.5Gi"), json!(3e9)];
        for (name, amounts) in [("cpu", &cpu[..]), ("memory", &memory[..])] {
            let (side, amounts) = (
                self.pick(&["requests", "requests", "limits"]),
                if modest { &amounts[..2] } else { amounts },
            );
            self.maybe(65, &mut resources[side][name], |it| it.pick(amounts));
        }
        self.maybe(5, &mut resources["limits"]["example.com/gpu"], |it| it.rng.u8(0..=2));
        self.maybe(5, &mut resources["requests"]["ephemeral-storage"], |it| {
            it.pick(&["500M", "2Gi"])
        });
        if !modest && !resources["limits"]["cpu"].is_null() {
            self.maybe(15, &mut resources["limits"]["hugepages-2Mi"], |it| {
                it.pick(&["2Mi", "8Mi"])
            });
        }
        resources
    }

    fn toleration(&mut self) -> Value {
        let mut toleration = yaml(self.pick(&[
            "{key: team, value: red}",
            "{key: team, value: blue}",
            "{key: level, operator: Exists}",
            "{key: spot}",
            "{key: node.kubernetes.io/unschedulable, operator: Exists}",
            "{operator: Exists}",
        ]));
        self.maybe(50, &mut toleration["effect"], |it| it.pick(&EFFECTS));
        toleration
    }

    fn node_term(&mut self) -> Value {
        let mut term = json!({});
        self.maybe(85, &mut term["matchExpressions"], |it| {
            it.several(1..=2, |it| match it.rng.u8(0..3) {
                0 => it.requirement(ZONE, &["a", "b", "c"]),
                1 => it.requirement("disk", &["ssd", "hdd", ""]),
                _ => json!({"key": "gen", "operator": it.pick(&["Gt", "Lt"]), "values": [it.pick(&["3", "7", "9"])]}),
            })
        });
        self.maybe(20, &mut term["matchFields"], |it| {
            it.several(1..=2, |it| {
                json!({"key": "metadata.name", "operator": it.pick(&["In", "NotIn"]), "values": [it.node_name()]})
            })
        });
        term
    }

    fn pod_term(&mut self) -> Value {
        let mut term =
            json!({"topologyKey": self.pick(&TOPOLOGIES), "labelSelector": self.pod_selector()});
        self.maybe(30, &mut term["namespaces"], |it| {
            it.several(1..=2, |it| it.pick(&NAMESPACES).into())
        });
        self.maybe(35, &mut term["namespaceSelector"], |it| {
            json!({"matchExpressions": it.several(0..=1, |it| it.requirement("tier", &["paid", "free"]))})
        });
        if !term["labelSelector"].is_null() {
            let field = self.pick(&["matchLabelKeys", "mismatchLabelKeys"]);
            self.maybe(30, &mut term[field], |_| ["rev"]);
        }
        term
    }

    fn spread(&mut self, key: &str, when: &str) -> Value {
        let mut spread = json!({
            "topologyKey": key,
            "whenUnsatisfiable": when,
            "maxSkew": self.pick(&[1, 1, 1, 2, 3]),
            "labelSelector": self.pod_selector(),
        });
        for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
            self.maybe(50, &mut spread[policy], |it| it.pick(&["Honor", "Ignore"]));
        }
        if when == "DoNotSchedule" {
            self.maybe(30, &mut spread["minDomains"], |it| it.rng.u8(1..=5));
        }
        if !spread["labelSelector"].is_null() {
            self.maybe(25, &mut spread["matchLabelKeys"], |_| ["rev"]);
        }
        spread
    }

    fn pod_selector(&mut self) -> Value {
        match self.rng.u8(0..20) {
            0 => Value::Null,
            1 => json!({}),
            2..10 => json!({"matchLabels": {"app": self.pick(&APPS)}}),
            _ => json!({"matchExpressions": [self.requirement("app", &APPS)]}),
        }
    }

    fn requirement(&mut self, key: &str, values: &[&str]) -> Value {
        let operator = self.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist"]);
        let count = if operator.ends_with("In") { 1..=3 } else { 0..=0 };
        json!({"key": key, "operator": operator, "values": self.several(count, |it| it.pick(values).into())})
    }

    /// Now and then, that of no node.
    pub(super) fn node_name(&mut self) -> String {
        format!("n{}", self.rng.u32(0..=self.nodes))
    }

    pub(super) fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(0..100) < percent
    }

    pub(super) fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    pub(super) fn maybe<T: serde::Serialize>(
        &mut self,
        percent: u8,
        field: &mut Value,
        make: impl FnOnce(&mut Self) -> T,
    ) {
        if self.chance(percent) {
            *field = json!(make(self));
        }
    }

    pub(super) fn several(
        &mut self,
        count: std::ops::RangeInclusive<u8>,
        make: impl Fn(&mut Self) -> Value,
    ) -> Value {
        (0..self.rng.u8(count)).map(|_| make(self)).collect()
    }
}

/// Indexing leaves a null behind, and in a map of labels or quantities a null is a value.
pub(super) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|it| !it.1.is_null());
            present.map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(values) => values.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
