//! The cluster that is planned for: apps of ten replicas, each with its owner and a budget.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    objects::yaml,
    snapshots::with,
};

use crate::{
    fleet::{REPLICAS, node_numbers, pod_numbers},
    specimens::{self, APP, POD, ZONE},
};

pub const PODS_PER_NODE: u32 = 30;

/// One of each object, in the form `T`.
pub struct Apps<T> {
    node: T,
    /// For each sort of app, what there is for the app, and what for each of its pods.
    sorts: Vec<[Vec<T>; 2]>,
}

impl<T> Apps<T> {
    /// `take` is given each object once the API server has it, and must remove it.
    pub async fn of(client: &Client, take: impl AsyncFn(Value) -> Result<T>) -> Result<Self> {
        let mut sorts = Vec::new();
        let claim = format!("data-checkout-{APP}-{POD}");
        let stateful = (
            "StatefulSet",
            with(
                json!({}),
                &format!(
                    "volumes: [{{name: settings}}, {{name: scratch}}, {{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]"
                ),
            ),
        );
        for (kind, extra) in rules().map(|it| ("ReplicaSet", it)).into_iter().chain([stateful]) {
            let pod = specimens::create_pod_of(client, kind, &extra).await?;
            let of_app = vec![
                take(client.create(&owner_of(kind, &pod)).await?).await?,
                take(create_budget(client).await?).await?,
            ];
            let mut of_pod = vec![take(pod).await?];
            for object in storage(&claim).iter().filter(|_| kind == "StatefulSet") {
                let path = path_of(&client.create(object).await?)?;
                of_pod.push(
                    take(
                        client
                            .patch(
                                &format!("{path}/status"),
                                &json!({"status": {"phase": "Bound"}}),
                            )
                            .await?,
                    )
                    .await?,
                );
            }
            sorts.push([of_app, of_pod]);
        }
        Ok(Self { node: take(specimens::create_node(client).await?).await?, sorts })
    }

    /// Every object of a cluster of this size, as its specimen and its numbers.
    pub fn copies(&self, nodes: u32) -> impl Iterator<Item = (&T, Vec<(&'static str, u32)>)> {
        let of_pods = (0..nodes * PODS_PER_NODE).flat_map(move |pod| {
            let numbers = [&pod_numbers(pod, pod % nodes)[..], &node_numbers(pod % nodes)].concat();
            let [of_app, of_pod] = &self.sorts[(pod / REPLICAS) as usize % self.sorts.len()];
            let of_app = of_app.iter().filter(move |_| pod.is_multiple_of(REPLICAS));
            of_app.chain(of_pod).map(move |it| (it, numbers.clone()))
        });
        (0..nodes).map(|it| (&self.node, node_numbers(it).into())).chain(of_pods)
    }
}

/// Those with no volume take turns to have no rule, anti-affinity, a spread constraint and a preference.
fn rules() -> [Value; 4] {
    let own = format!("labelSelector: {{matchLabels: {{app: {APP}}}}}");
    let [hosts, zones] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
        .map(|key| format!("topologyKey: {key}, {own}"));
    let avoid = |terms: String| format!("affinity: {{podAntiAffinity: {{{terms}}}}}");
    [
        "{}".to_owned(),
        avoid(format!("requiredDuringSchedulingIgnoredDuringExecution: [{{{hosts}}}]")),
        format!("topologySpreadConstraints: [{{{zones}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor}}]"),
        avoid(format!("preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 50, podAffinityTerm: {{{zones}}}}}]")),
    ]
    .map(|it| yaml(&it))
}

async fn create_budget(client: &Client) -> Result<Value> {
    client.add_budget(APP, APP).await?;
    client.allow_disruptions(APP, 1).await
}

fn owner_of(kind: &str, pod: &Value) -> Value {
    let (labels, mut spec) = (&pod["metadata"]["labels"], pod["spec"].clone());
    spec["nodeName"] = Value::Null;
    let owner = json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": "default", "name": format!("checkout-{APP}"), "labels": labels},
        "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    });
    with(
        owner,
        &match kind {
            "StatefulSet" => format!(
                "spec: {{volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{CLAIM}}}}}]}}"
            ),
            _ => format!(
                "metadata: {{ownerReferences: [{{apiVersion: apps/v1, kind: Deployment, name: {APP}, uid: {APP}, controller: true}}]}}"
            ),
        },
    )
}

const CLAIM: &str =
    "accessModes: [ReadWriteOnce], storageClassName: disks, resources: {requests: {storage: 10Gi}}";

/// A claim, and its volume in the pod's zone.
fn storage(claim: &str) -> [Value; 2] {
    let zone =
        format!("{{key: topology.kubernetes.io/zone, operator: In, values: [north-{ZONE}]}}");
    [
        format!("kind: PersistentVolumeClaim, metadata: {{namespace: default, name: {claim}}}, spec: {{{CLAIM}, volumeName: disk-{POD}}}"),
        format!(
            "kind: PersistentVolume, metadata: {{name: disk-{POD}}}, spec: {{accessModes: [ReadWriteOnce], storageClassName: disks, \
             capacity: {{storage: 10Gi}}, claimRef: {{namespace: default, name: {claim}}}, csi: {{driver: disk.example, volumeHandle: {POD}}}, \
             nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{zone}]}}]}}}}}}"
        ),
    ]
    .map(|it| with(json!({"apiVersion": "v1"}), &it))
}
