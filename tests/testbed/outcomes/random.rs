//! A random small cluster with workloads of every kind. It has a namespace, a pool of nodes and zones of its own.
//!
//! Only one of its workloads can run short of room, since nobody can foretell which of two gets the last of it.

use serde_json::{Value, json};

use crate::{
    objects::yaml,
    snapshots::{apart, node, with, workload},
};

pub const DRIVER: &str = "disk.example.com";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const TAINT: &str = "maintenance";

const HOSTNAME: &str = "kubernetes.io/hostname";
const SCARCE: &str = "example.com/gpu";
const KINDS: [&str; 10] = [
    "Deployment",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "Job",
    "Pod",
];

pub struct Scenario {
    /// That of its namespace.
    pub name: String,
    pub nodes: Vec<Value>,
    pub objects: Vec<Value>,
    /// What is created once the pods run, and the changes to objects that are made then.
    pub later: Vec<Value>,
    pub edits: Vec<Value>,
    /// The node that is lost.
    pub victim: String,
    pub loss: Loss,
    rng: fastrand::Rng,
}

/// What happens to the victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// It falls silent.
    Dies,
    /// It gets [`TAINT`].
    Tainted,
    /// By the `drain` command.
    Drained,
}

/// The storage classes.
pub fn fixtures() -> [Value; 3] {
    [("zonal", DRIVER), ("anywhere", DRIVER), ("local", "kubernetes.io/no-provisioner")].map(|(name, provisioner)| {
        let class = yaml("{apiVersion: storage.k8s.io/v1, kind: StorageClass, volumeBindingMode: WaitForFirstConsumer}");
        with(class, &format!("metadata: {{name: {name}}}, provisioner: {provisioner}"))
    })
}

impl Scenario {
    /// The cluster of this seed, and a twin that is drained. That has only the first few of its workloads,
    /// or hardly any drain would end.
    pub fn pair(seed: u64) -> [Self; 2] {
        let few = u8::try_from(3 + seed % 7).expect("under 10");
        [
            Self::new(format!("seed-{seed}"), seed, None, 9),
            Self::new(format!("twin-{seed}"), seed, Some(Loss::Drained), few),
        ]
    }

    fn new(name: String, seed: u64, loss: Option<Loss>, workloads: u8) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (count, dies) = (rng.u8(2..=4), rng.bool());
        let loss = loss.unwrap_or(if dies { Loss::Dies } else { Loss::Tainted });
        let (nodes, objects, later, edits) = Default::default();
        let victim = format!("{name}-{}", rng.u8(0..count));
        let mut this = Self { name, nodes, objects, later, edits, victim, loss, rng };
        (0..count).for_each(|it| this.add_node(it));
        (0..workloads).for_each(|it| this.add_workload(it));
        match this.rng.u8(0..12) {
            0 => this.later.push(this.object(
                "v1",
                "LimitRange",
                "large",
                "limits: [{type: Container, defaultRequest: {cpu: 100}}]",
            )),
            1..4 => {
                let hard = format!("hard: {{requests.{SCARCE}: {}}}", this.rng.u8(0..=2));
                this.later.push(this.object("v1", "ResourceQuota", "scarce", &hard));
            }
            _ => {}
        }
        this.add_agent();
        // Otherwise the command would only refuse to begin.
        this.objects.retain(|it| loss != Loss::Drained || it["kind"] != "Pod");
        this
    }

    /// A `DaemonSet` that may or may not tolerate the planned taint.
    fn add_agent(&mut self) {
        let tolerations = self.pick(&["[]", "[]", "[{operator: Exists}]"]);
        let spec = format!("nodeSelector: {{pool: {}}}, tolerations: {tolerations}", self.name);
        let place = format!("metadata: {{namespace: {}}}", self.name);
        self.objects.push(with(workload("DaemonSet", "agent", &spec), &place));
    }

    fn add_node(&mut self, index: u8) {
        let (pool, scarce) = (self.name.clone(), self.rng.u8(1..=2));
        let (name, zone) = (format!("{pool}-{index}"), self.pick(&["a", "b"]));
        let labels = format!("labels: {{pool: {pool}, {ZONE}: {pool}-{zone}}}");
        let attaches =
            "annotations: {volumes.kubernetes.io/controller-managed-attach-detach: 'true'}";
        let status = format!(
            "allocatable: {{{SCARCE}: {scarce}}}, conditions: [{{type: Ready, status: 'True'}}]"
        );
        self.nodes.push(node(
            &name,
            &format!("metadata: {{{labels}, {attaches}}}, status: {{{status}}}"),
        ));
    }

    /// One for this workload alone, on this node.
    fn add_local_volume(&mut self, app: &str, number: usize, node: &Value) {
        let place =
            format!("{{matchExpressions: [{{key: {HOSTNAME}, operator: In, values: [{node}]}}]}}");
        let spec = format!(
            "storageClassName: local, accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, local: {{path: /data}}, \
             nodeAffinity: {{required: {{nodeSelectorTerms: [{place}]}}}}"
        );
        let volume =
            self.object("v1", "PersistentVolume", &format!("{}-{app}-{number}", self.name), &spec);
        self.objects
            .push(with(volume, &format!("metadata: {{namespace: null, labels: {{app: {app}}}}}")));
    }

    fn add_workload(&mut self, index: u8) {
        let (kind, app) = (self.pick(&KINDS), format!("w{index}"));
        let mut replicas = if kind == "Job" { self.rng.u8(1..=2) } else { self.rng.u8(1..=3) };
        let (mut spec, mut own) = (self.pod_spec(&app, kind, index == 0), Vec::new());
        match (kind, self.rng.u8(0..10)) {
            ("StatefulSet", 0..7) => own.push(format!(
                "volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{}}}}}]",
                self.claim(&app, "ReadWriteOnce")
            )),
            ("Deployment" | "ReplicaSet" | "Job", 0..4) => {
                let mode = self.pick(&[
                    "ReadWriteOnce",
                    "ReadWriteOnce",
                    "ReadWriteOncePod",
                    "ReadWriteMany",
                ]);
                replicas = if mode == "ReadWriteMany" { replicas } else { 1 };
                let claim = self.claim(&app, mode);
                self.objects.push(self.object("v1", "PersistentVolumeClaim", &app, &claim));
                spec.push(format!(
                    "volumes: [{{name: data, persistentVolumeClaim: {{claimName: {app}}}}}]"
                ));
            }
            (_, 9) => spec.push(format!(
                "volumes: [{{name: data, ephemeral: {{volumeClaimTemplate: {{spec: {{{}}}}}}}}}]",
                self.claim(&app, "ReadWriteOnce")
            )),
            _ => {}
        }
        match kind {
            "Pod" | "DaemonSet" => {}
            "Job" => own.push(format!(
                "parallelism: {replicas}, completions: {replicas}, {}",
                self.job_rules()
            )),
            _ => own.push(format!("replicas: {replicas}")),
        }
        if kind == "StatefulSet" {
            own.push(format!(
                "updateStrategy: {{type: OnDelete}}, podManagementPolicy: {}",
                self.pick(&["OrderedReady", "Parallel"])
            ));
        }
        let mut manifest = with(
            workload(kind, &app, &spec.join(", ")),
            &format!("metadata: {{namespace: {}}}, spec: {{{}}}", self.name, own.join(", ")),
        );
        if kind == "ReplicationController" {
            (manifest["apiVersion"], manifest["spec"]["selector"]) =
                ("v1".into(), json!({"app": app}));
        }
        if matches!(kind, "ReplicaSet" | "ReplicationController" | "StatefulSet")
            && self.rng.u8(0..5) == 0
        {
            let zone = format!("{1}-{0}", self.pick(&["a", "b"]), self.name);
            self.edits.push(with(
                manifest.clone(),
                &format!("spec: {{template: {{spec: {{nodeSelector: {{{ZONE}: {zone}}}}}}}}}"),
            ));
        }
        self.objects.push(manifest);
        if let Some(allowed) = self.pick(&[
            None,
            None,
            Some("maxUnavailable: 1"),
            Some("minAvailable: 1"),
            Some("minAvailable: 3"),
        ]) {
            let budget = format!("{allowed}, selector: {{matchLabels: {{app: {app}}}}}");
            self.objects.push(self.object("policy/v1", "PodDisruptionBudget", &app, &budget));
        }
    }

    fn pod_spec(&mut self, app: &str, kind: &str, is_demanding: bool) -> Vec<String> {
        let stay = |key: &str, seconds: &str| {
            format!(
                "{{key: {key}, operator: Exists, effect: NoExecute, tolerationSeconds: {seconds}}}"
            )
        };
        let unreachable =
            stay("node.kubernetes.io/unreachable", self.pick(&["0", "1", "1", "2", "null"]));
        let planned = self
            .pick(&[None, None, None, Some("2"), Some("null")])
            .map(|it| stay(TAINT, it))
            .unwrap_or_default();
        let mut spec = vec![format!(
            "nodeSelector: {{pool: {}}}, tolerations: [{unreachable}, {planned}]",
            self.name
        )];
        let own = format!("labelSelector: {{matchLabels: {{app: {app}}}}}");
        spec.extend(match self.rng.u8(0..8) {
            _ if is_demanding => Some(format!("containers: [{{name: main, image: none, resources: {{limits: {{{SCARCE}: 1}}}}}}]")),
            0 | 1 => Some(apart(app, HOSTNAME)),
            2 => Some(apart(app, ZONE)),
            3 => Some(format!("topologySpreadConstraints: [{{topologyKey: {ZONE}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, {own}}}]")),
            _ => None,
        });
        spec.extend((kind == "Job").then(|| "restartPolicy: Never".to_owned()));
        spec
    }

    fn claim(&mut self, app: &str, mode: &str) -> String {
        let class = self.pick(
            &["zonal", "zonal", "anywhere", "local"][..if mode == "ReadWriteOnce" { 4 } else { 3 }],
        );
        let spec = format!(
            "storageClassName: {class}, accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}}}}"
        );
        if class != "local" {
            return spec;
        }
        for (number, node) in self.nodes.clone().iter().enumerate() {
            self.add_local_volume(app, number, &node["metadata"]["name"]);
        }
        format!("{spec}, selector: {{matchLabels: {{app: {app}}}}}")
    }

    fn job_rules(&mut self) -> String {
        let policy = |action| {
            format!(
                "backoffLimit: 0, podFailurePolicy: {{rules: [{{action: {action}, onPodConditions: [{{type: DisruptionTarget}}]}}]}}"
            )
        };
        let plain = [
            "backoffLimit: 0",
            "backoffLimit: 1",
            "backoffLimit: 6",
            "podReplacementPolicy: Failed",
        ];
        let indexed =
            ["0", "1"].map(|it| format!("completionMode: Indexed, backoffLimitPerIndex: {it}"));
        self.pick(
            &[&plain.map(String::from)[..], &indexed, &["Ignore", "FailJob"].map(policy)].concat(),
        )
    }

    fn object(&self, version: &str, kind: &str, name: &str, spec: &str) -> Value {
        let metadata = json!({"namespace": self.name, "name": name});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": yaml(&format!("{{{spec}}}"))})
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }
}
