//! Asks `fit` and the real kube-scheduler about the same random clusters and pods.

mod oracle;
mod random;
mod volumes;

use std::{collections::BTreeMap, fmt, fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::{oracle::Oracle, random::Random};
use super::{
    control_plane::{ADMIN, ControlPlane},
    controller::isolated,
    process::run,
};

/// How many pods each cluster is asked about.
pub const PODS_PER_CLUSTER: u64 = 100;

/// What has been compared so far.
#[derive(Default)]
pub struct Tally {
    pub pods: usize,
    /// Those for which more than one node passed, so that the scores decided.
    pub scored: usize,
    pub with_claims: usize,
    /// Those whose choice was not compared, since it depends on the scheduler's version.
    pub open: usize,
    /// How many pods that fit nowhere had each reason in their message.
    pub reasons: BTreeMap<String, usize>,
    pub disagreements: Vec<String>,
}

pub struct Trial<'a> {
    binary: &'a Path,
    plane: ControlPlane,
    pub tally: Tally,
}

impl<'a> Trial<'a> {
    pub async fn start(binary: &'a Path) -> Result<Self> {
        let plane =
            ControlPlane::start(&["--disable-admission-plugins=StorageObjectInUseProtection"])
                .await?;
        for object in random::fixtures().into_iter().chain(volumes::fixtures()) {
            plane.client.create(&object).await?;
        }
        Ok(Self { binary, plane, tally: Tally::default() })
    }

    /// Compares the nodes that pass, the message and the choice, on the cluster of this seed.
    pub async fn cluster(&mut self, seed: u64) -> Result<()> {
        let mut random = Random::new(seed);
        random.populate(&self.plane.client).await?;
        let manifests: Vec<Value> = (0..PODS_PER_CLUSTER).map(|it| random.manifest(it)).collect();
        let ours = self.fit(&manifests, seed.is_multiple_of(2))?;
        ensure!(ours.len() == manifests.len(), "fit answered for {} pods", ours.len());
        let theirs = Oracle::start(&self.plane).await?.ask(&manifests).await?;
        for ((manifest, ours), theirs) in manifests.iter().zip(ours).zip(theirs) {
            self.tally.count(&theirs);
            self.tally.with_claims += usize::from(manifest.to_string().contains("claimName"));
            // Where the scheduler's fault with a `namespaceSelector` decides, `fit` still gives the nodes that pass.
            let is_open = ours["verdict"] == "Unknown"
                && ours["message"].to_string().contains("namespaceSelector");
            self.tally.open += usize::from(is_open);
            let fields: &[&str] = if is_open { &["nodes"] } else { &["nodes", "node", "message"] };
            if fields.iter().any(|&it| ours[it] != theirs[it]) {
                let found =
                    format!("seed {seed}: {manifest}\n  fit: {ours}\n  scheduler: {theirs}");
                self.tally.disagreements.push(found);
            }
        }
        Ok(())
    }

    fn fit(&self, manifests: &[Value], offline: bool) -> Result<Vec<Value>> {
        let dir = self.plane.dir();
        fs::write(dir.join("pods.json"), json!({"kind": "List", "items": manifests}).to_string())?;
        let mut fit = isolated(self.binary, dir);
        fit.args(["fit", "--each", "-o=json", "-f=pods.json", "--kubeconfig"])
            .arg(self.plane.kubeconfig(ADMIN)?);
        if offline {
            self.plane.take_snapshot("snapshot.yaml")?;
            fit.arg("--snapshot=snapshot.yaml");
        }
        Ok(serde_json::from_value(
            serde_json::from_slice::<Value>(&run(&mut fit)?)?["pods"].take(),
        )?)
    }
}

impl Tally {
    fn count(&mut self, answer: &Value) {
        self.pods += 1;
        self.scored += usize::from(answer["nodes"].get(1).is_some());
        let reasons = answer["message"].as_str().and_then(|it| it.split_once(": "));
        for reason in reasons.into_iter().flat_map(|it| it.1.trim_end_matches('.').split(", ")) {
            let reason = reason.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ');
            *self.reasons.entry(reason.to_owned()).or_default() += 1;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disagreements.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        self.reasons.iter().try_for_each(|(reason, pods)| writeln!(f, "{pods:6}  {reason}"))?;
        let Self { pods, scored, with_claims, open, disagreements, .. } = self;
        write!(
            f,
            "{pods} pods, {with_claims} with claims, {scored} with a choice of nodes, {open} Unknown: {} disagreements",
            disagreements.len()
        )
    }
}
