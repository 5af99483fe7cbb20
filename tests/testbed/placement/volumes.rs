//! Random claims and volumes. No volume controller runs, so each stays as it is made.

use anyhow::Result;
use serde_json::{Value, json};

use super::random::{HOSTNAME, NAMESPACES, Random, ZONE, without_nulls};
use crate::{
    client::{Client, path_of},
    objects::yaml,
    snapshots::with,
};

const DRIVERS: [&str; 2] = ["disk.example.com", "share.example.com"];
const SIZES: [&str; 3] = ["1Gi", "5Gi", "20Gi"];
const MODES: [&str; 5] =
    ["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"];

/// In each namespace.
const CLAIMS: u8 = 12;

/// The storage classes of every cluster.
pub fn fixtures() -> [Value; 4] {
    let ([disk, share], waits) = (DRIVERS, "volumeBindingMode: WaitForFirstConsumer");
    let zones = format!("[{{matchLabelExpressions: [{{key: {ZONE}, values: [a, b]}}]}}]");
    [
        format!("metadata: {{name: zonal}}, provisioner: {disk}, {waits}, allowedTopologies: {zones}"),
        format!("metadata: {{name: usual, annotations: {{storageclass.kubernetes.io/is-default-class: 'true'}}}}, provisioner: {share}, {waits}"),
        format!("metadata: {{name: local}}, provisioner: kubernetes.io/no-provisioner, {waits}"),
        format!("metadata: {{name: instant}}, provisioner: {disk}"),
    ]
    .map(|it| with(yaml("{apiVersion: storage.k8s.io/v1, kind: StorageClass}"), &it))
}

impl Random {
    pub(super) async fn populate_storage(&mut self, client: &Client) -> Result<()> {
        client.delete("/api/v1/persistentvolumes").await?;
        client.delete("/apis/storage.k8s.io/v1/csinodes").await?;
        for node in 0..self.nodes {
            let drivers = DRIVERS.map(|name| json!({"name": name, "nodeID": "id", "allocatable": {"count": self.pick(&[None, Some(1), Some(1), Some(3)])}}));
            let limits = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": format!("n{node}")}, "spec": {"drivers": drivers}});
            client.create(&without_nulls(limits)).await?;
        }
        for index in 0..self.rng.u32(0..=self.nodes) {
            let class = self.pick(&["local", "local", "local", "zonal"]);
            let (volume, phase) = (
                self.volume(&format!("free-{index}"), class),
                self.pick(&["Available", "Available", "Available", "Released"]),
            );
            create_in_phase(client, volume, phase).await?;
        }
        for namespace in NAMESPACES {
            client
                .delete(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"))
                .await?;
            for index in 0..CLAIMS {
                self.add_claim(client, namespace, &format!("claim-{index}")).await?;
            }
        }
        Ok(())
    }

    /// For a pod. Now and then a claim is not there.
    pub(super) fn volumes(&mut self) -> Value {
        let volume = |index| {
            let claim = if self.chance(2) { CLAIMS } else { self.rng.u8(0..CLAIMS) };
            json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": format!("claim-{claim}")}})
        };
        [0, 1, 2].map(volume)[..self.pick(&[1, 1, 1, 2, 2, 3])].into()
    }

    async fn add_claim(&mut self, client: &Client, namespace: &str, name: &str) -> Result<()> {
        let mut claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"accessModes": [self.pick(&MODES)], "resources": {"requests": {"storage": self.pick(&SIZES[..2])}}},
        });
        let (volume_name, roll) = (format!("{namespace}-{name}"), self.rng.u8(0..100));
        let (class, phase) = match roll {
            0..50 => (Some("instant"), "Bound"),
            50..52 => (Some("instant"), "Lost"),
            52..55 => (Some("instant"), "Pending"),
            _ => (self.pick(&[None, Some("zonal"), Some("local")]), "Pending"),
        };
        claim["spec"]["storageClassName"] = json!(class);
        let is_reserved = phase == "Pending" && class == Some("local") && self.chance(20);
        if phase == "Pending" {
            self.maybe(
                15,
                &mut claim["spec"]["selector"],
                |_| json!({"matchLabels": {"speed": "high"}}),
            );
            self.maybe(10, &mut claim["spec"]["volumeMode"], |_| "Block");
            self.maybe(
                10,
                &mut claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"],
                Self::node_name,
            );
        } else {
            claim["spec"]["volumeName"] = volume_name.clone().into();
            claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        }
        if is_reserved || phase == "Bound" && self.chance(97) {
            let mut volume = self.volume(&volume_name, class.unwrap_or_default());
            volume["spec"]["claimRef"] = json!({"namespace": namespace, "name": name});
            create_in_phase(client, volume, if is_reserved { "Available" } else { "Bound" })
                .await?;
        }
        create_in_phase(client, claim, phase).await
    }

    fn volume(&mut self, name: &str, class: &str) -> Value {
        let mut volume = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {"storageClassName": class, "accessModes": [self.pick(&MODES)], "capacity": {"storage": self.pick(&SIZES)}},
        });
        let labels = &mut volume["metadata"]["labels"];
        self.maybe(40, &mut labels["speed"], |_| "high");
        let zone = self.pick(&[ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"]);
        self.maybe(20, &mut labels[zone], |it| it.pick(&["a", "b", "a__c"]));
        let spec = &mut volume["spec"];
        self.maybe(10, &mut spec["volumeMode"], |_| "Block");
        let among = |key, values: Value| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}});
        if class == "local" || self.chance(12) {
            spec["local"] = json!({"path": "/data"});
            spec["nodeAffinity"] = among(HOSTNAME, self.several(1..=2, |it| it.node_name().into()));
        } else {
            spec["csi"] = json!({"driver": self.pick(&DRIVERS), "volumeHandle": name});
            self.maybe(55, &mut spec["nodeAffinity"], |it| {
                among(ZONE, it.several(1..=2, |it| it.pick(&["a", "b", "c"]).into()))
            });
        }
        volume
    }
}

async fn create_in_phase(client: &Client, object: Value, phase: &str) -> Result<()> {
    let path = path_of(&client.create(&without_nulls(object)).await?)?;
    client.patch(&format!("{path}/status"), &json!({"status": {"phase": phase}})).await.map(drop)
}
