//! Lends control planes to one test after another, since starting an API server is most of a test's cost.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    ops::{Deref, DerefMut},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Mutex, PoisonError},
    thread,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    client::Client,
    control_plane::{ADMIN, ControlPlane},
    process::run,
    secs, wait_until,
};

/// The API server's own heartbeat, which is not to be set back.
const OWN_LEASES: &str = "/registry/leases/kube-system/apiserver-";

/// The API server reloads its admission policies once a second, and cannot be asked whether it has.
const ADMISSION_RELOAD: f64 = 1.5;

static IDLE: Mutex<Vec<(ControlPlane, Pristine)>> = Mutex::new(Vec::new());
static JANITORS: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// A control plane that holds only what a new one does. Nobody else has it meanwhile.
pub struct Loan {
    plane: Option<ControlPlane>,
    /// `None` if it is not to be lent again.
    pristine: Option<Pristine>,
}

/// What a control plane held when it was new.
struct Pristine {
    /// etcd's keys, with their values in base64.
    objects: BTreeMap<String, String>,
    files: BTreeSet<PathBuf>,
}

impl Loan {
    /// One that other tests may have used. Only its API server's counters show that.
    pub async fn shared() -> Result<Self> {
        let idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let (plane, pristine) = if let Some((mut plane, pristine)) = idle {
            pristine.restore(&mut plane).await?;
            (plane, pristine)
        } else {
            let plane = ControlPlane::start(&[]).await?;
            let pristine = Pristine::of(&plane).await?;
            (plane, pristine)
        };
        Ok(Self { plane: Some(plane), pristine: Some(pristine) })
    }

    /// A new one, whose API server also has these flags.
    pub async fn new(flags: &[&str]) -> Result<Self> {
        Ok(Self { plane: Some(ControlPlane::start(flags).await?), pristine: None })
    }
}

impl Pristine {
    async fn of(plane: &ControlPlane) -> Result<Self> {
        for late in [
            "/api/v1/namespaces/default/services/kubernetes",
            "/api/v1/namespaces/kube-public",
            "/api/v1/namespaces/kube-node-lease",
        ] {
            wait_until(late, async || Ok(plane.client.is_ok(late).await)).await?;
        }
        // Nothing drops an idle control plane, so its directory goes when this process ends.
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#]).arg(plane.dir());
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        JANITORS.lock().unwrap_or_else(PoisonError::into_inner).push(janitor.spawn()?);
        Ok(Self { objects: objects(plane).await?, files: files(plane)? })
    }

    /// It writes to etcd, so that no finalizer and no webhook of the last test has a say.
    async fn restore(&self, plane: &mut ControlPlane) -> Result<()> {
        let (etcd, present) = (plane.etcd_client()?, objects(plane).await?);
        for key in present.keys().filter(|it| !self.objects.contains_key(*it)) {
            etcd.post("/v3/kv/deleterange", &json!({"key": BASE64_STANDARD.encode(key)})).await?;
        }
        for (key, value) in self.objects.iter().filter(|(key, it)| present.get(*key) != Some(it)) {
            let put = json!({"key": BASE64_STANDARD.encode(key), "value": value});
            etcd.post("/v3/kv/put", &put).await?;
        }
        run(Command::new("rm").arg("-rf").args(files(plane)?.difference(&self.files)))?;
        // The last client ended with its test's runtime.
        plane.client = Client::from_kubeconfig(&plane.kubeconfig(ADMIN)?).await?;
        for kind in ["pods", "nodes"] {
            let cached = format!("/api/v1/{kind}?resourceVersion=0");
            wait_until(&cached, async || Ok(plane.client.list(&cached).await?.is_empty())).await?;
        }
        if present.keys().any(|it| it.contains("admissionpolic") || it.contains("webhookconfig")) {
            tokio::time::sleep(secs(ADMISSION_RELOAD)).await;
        }
        Ok(())
    }
}

async fn objects(plane: &ControlPlane) -> Result<BTreeMap<String, String>> {
    let [from, to] = ["/registry/", "/registry0"].map(|it| BASE64_STANDARD.encode(it));
    let range = json!({"key": from, "range_end": to});
    let reply = plane.etcd_client()?.post("/v3/kv/range", &range).await?;
    let mut objects = BTreeMap::new();
    for entry in reply["kvs"].as_array().context("etcd has no keys")? {
        let [key, value] = ["key", "value"].map(|it| entry[it].as_str().unwrap_or_default());
        objects.insert(String::from_utf8(BASE64_STANDARD.decode(key)?)?, value.to_owned());
    }
    objects.retain(|key, _| !key.starts_with(OWN_LEASES));
    Ok(objects)
}

fn files(plane: &ControlPlane) -> Result<BTreeSet<PathBuf>> {
    fs::read_dir(plane.dir())?.map(|entry| Ok(entry?.path())).collect()
}

impl Deref for Loan {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().expect("a control plane, until the loan is dropped")
    }
}

/// This is for stopping its servers, after which it is not lent again.
impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        self.pristine = None;
        self.plane.as_mut().expect("a control plane, until the loan is dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let reusable = self.plane.take().zip(self.pristine.take()).filter(|_| !thread::panicking());
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).extend(reusable);
    }
}
