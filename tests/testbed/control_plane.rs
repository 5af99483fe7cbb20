//! Starts etcd and kube-apiserver and, on request, the controller manager and the scheduler.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    binaries::program,
    client::{Client, path_of},
    controller::{Controller, isolated},
    objects::{node_path, pod},
    process::{Process, free_ports, run},
    wait_for, wait_until,
};

/// The user who may do anything.
pub const ADMIN: &str = "admin";
/// A user with no rights until a test grants some.
pub const CONTROLLER: &str = "controller";

/// The flags that lift the built-in controller's limit of 20 calls a second.
pub const UNLIMITED: [&str; 2] = ["--kube-api-qps=10000", "--kube-api-burst=10000"];

/// With these, the node controller takes no node for dead that has no kubelet.
pub const NODE_MONITOR_ASLEEP: [&str; 3] = [
    "--node-monitor-period=9h",
    "--node-monitor-grace-period=90h",
    "--node-startup-grace-period=90h",
];

/// A control plane on loopback, which ends when this is dropped. It has no kubelet.
pub struct ControlPlane {
    /// Acts as [`ADMIN`].
    pub client: Client,
    api_server: Option<Process>,
    etcd: Process,
    site: Site,
}

/// What stays the same when the API server is started again.
struct Site {
    dir: TempDir,
    port: u16,
    etcd_port: u16,
    peer_port: u16,
    flags: Vec<String>,
    /// Makes the tokens unguessable for the machine's other users.
    secret: u128,
}

impl ControlPlane {
    /// Starts a control plane whose API server also has these flags.
    pub async fn start(flags: &[&str]) -> Result<Self> {
        program("etcd")?;
        // A port can be taken between finding it free and binding it.
        match Self::start_once(flags).await {
            Err(error) if error.to_string().contains("address already in use") => {
                Self::start_once(flags).await
            }
            result => result,
        }
    }

    async fn start_once(extra_flags: &[&str]) -> Result<Self> {
        let [port, etcd_port, peer_port] = free_ports()?;
        let mut site = Site {
            dir: tempfile::Builder::new().prefix("taint-evictor-").tempdir()?,
            port,
            etcd_port,
            peer_port,
            flags: vec![format!("--etcd-servers=http://127.0.0.1:{etcd_port}")],
            secret: fastrand::u128(..),
        };
        site.flags.extend(extra_flags.iter().map(|&flag| flag.to_owned()));
        site.write_credentials()?;
        let mut etcd = site.start_etcd()?;
        let (api_server, client) = site.start_api_server(&mut etcd).await?;
        let api_server = Some(api_server);
        Ok(Self { client, api_server, etcd, site })
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.kill_api_server();
        self.api_server = Some(self.site.start_api_server(&mut self.etcd).await?.0);
        Ok(())
    }

    /// Stops the API server and etcd, copies one of etcd's directories over another, and starts
    /// them again. The one in use is `etcd`.
    pub async fn copy_etcd(&mut self, from: &str, to: &str) -> Result<()> {
        self.kill_api_server();
        self.etcd.signal(Signal::TERM)?;
        self.etcd.exit().await?;
        run(Command::new("rm").current_dir(self.dir()).args(["-rf", to]))?;
        run(Command::new("cp").current_dir(self.dir()).args(["-R", from, to]))?;
        self.etcd = self.site.start_etcd()?;
        self.restart_api_server().await
    }

    pub fn etcd(&self) -> &Process {
        &self.etcd
    }

    /// A client for etcd's JSON gateway.
    pub fn etcd_client(&self) -> Result<Client> {
        Client::plain(&format!("127.0.0.1:{}", self.site.etcd_port))
    }

    pub fn api_server(&self) -> Result<&Process> {
        self.api_server.as_ref().context("the API server was killed")
    }

    /// Starts kube-controller-manager with only these controllers.
    pub fn start_controllers(&self, controllers: &str, flags: &[&str]) -> Result<Process> {
        let choice = format!("--controllers={controllers}");
        self.start_component("kube-controller-manager", &[&[&*choice], flags].concat())
    }

    /// Starts the built-in taint-eviction-controller. It need not be ready yet on return.
    pub async fn launch_built_in(&self, flags: &[&str]) -> Result<Process> {
        // It needs a pod index that another controller sets up. The node controller is kept asleep.
        let minor = self.client.get("/version").await?["minor"]
            .as_str()
            .and_then(|it| it.parse::<u32>().ok());
        let indexer = if minor >= Some(34) { "daemonset" } else { "node-lifecycle" };
        let controllers = format!("taint-eviction-controller,{indexer}-controller");
        self.start_controllers(&controllers, &[&NODE_MONITOR_ASLEEP, flags].concat())
    }

    /// The same, but waits until it has deleted a pod.
    pub async fn start_built_in(&self, flags: &[&str]) -> Result<Process> {
        let mut manager = self.launch_built_in(flags).await?;
        let mut canary = pod("canary", "canary", &json!([]));
        canary["metadata"]["namespace"] = "kube-public".into();
        let path = path_of(&self.client.create(&canary).await?)?;
        self.client.add_node("canary").await?;
        self.client.set_taints("canary", &["canary:NoExecute"]).await?;
        wait_until("the built-in controller", async || {
            manager.ensure_running()?;
            Ok(!self.client.get(&path).await?["metadata"]["deletionTimestamp"].is_null())
        })
        .await?;
        self.client.delete(&format!("{path}?gracePeriodSeconds=0")).await?;
        self.client.delete(&node_path("canary")).await?;
        Ok(manager)
    }

    /// The same, without its limit of 20 calls a second.
    pub async fn start_unlimited_built_in(&self) -> Result<Process> {
        self.start_built_in(&UNLIMITED).await
    }

    pub fn start_scheduler(&self, flags: &[&str]) -> Result<Process> {
        self.start_component("kube-scheduler", flags)
    }

    fn start_component(&self, name: &str, flags: &[&str]) -> Result<Process> {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig(ADMIN)?.display());
        let own = [&kubeconfig, "--leader-elect=false", "--secure-port=0"];
        self.site.start(name, own.iter().chain(flags).map(|&flag| flag.to_owned()))
    }

    /// Starts `binary run` as [`ADMIN`], for a tool. It need not be ready yet on return.
    pub async fn launch_controller(&self, binary: &Path, flags: &[&str]) -> Result<Controller> {
        self.launch_controller_with(binary, &self.kubeconfig(ADMIN)?, flags).await
    }

    pub async fn launch_controller_with(
        &self,
        binary: &Path,
        kubeconfig: &Path,
        flags: &[&str],
    ) -> Result<Controller> {
        let mut run = isolated(binary, self.dir());
        run.arg("run").args(flags).arg("--kubeconfig").arg(kubeconfig);
        let mut controller = Controller::start(&mut run, self.dir()).await?;
        controller.prints_log = false;
        Ok(controller)
    }

    /// Runs kubectl as [`ADMIN`], and returns what it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8(run(self.kubectl_command()?.args(args))?)?)
    }

    /// The same, without waiting for its end.
    pub fn start_kubectl(&self, args: &[&str]) -> Result<Process> {
        Process::start(self.kubectl_command()?.args(args), &self.dir().join("kubectl.log"))
    }

    pub fn kubectl_command(&self) -> Result<Command> {
        let mut kubectl = isolated(&program("kubectl")?, self.dir());
        kubectl.arg("--kubeconfig").arg(self.kubeconfig(ADMIN)?);
        Ok(kubectl)
    }

    /// A directory that is removed with the control plane.
    pub fn dir(&self) -> &Path {
        self.site.dir.path()
    }

    pub fn token(&self, user: &str) -> String {
        self.site.token(user)
    }

    /// The `cluster` of a kubeconfig for this control plane.
    pub fn cluster(&self) -> Value {
        self.site.cluster()
    }

    pub fn kubeconfig(&self, user: &str) -> Result<PathBuf> {
        write_kubeconfig(self.dir(), &self.cluster(), &json!({"token": self.token(user)}))
    }
}

impl Site {
    fn token(&self, user: &str) -> String {
        format!("{user}-{:x}", self.secret)
    }

    fn cluster(&self) -> Value {
        json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.dir.path().join("certs/apiserver.crt"),
        })
    }

    fn write_credentials(&self) -> Result<()> {
        let dir = self.dir.path();
        let (admin, controller) = (self.token(ADMIN), self.token(CONTROLLER));
        let tokens = format!("{admin},{ADMIN},1,system:masters\n{controller},{CONTROLLER},2\n");
        fs::write(dir.join("tokens.csv"), tokens)?;
        let key = rcgen::KeyPair::generate()?;
        fs::write(dir.join("accounts.key"), key.serialize_pem())?;
        Ok(fs::write(dir.join("accounts.pub"), key.public_key_pem())?)
    }

    fn start(&self, name: &str, flags: impl IntoIterator<Item = String>) -> Result<Process> {
        let mut command = Command::new(program(name)?);
        command.env_clear().current_dir(&self.dir).args(flags);
        Process::start(&mut command, &self.dir.path().join(format!("{name}.log")))
    }

    fn start_etcd(&self) -> Result<Process> {
        let [etcd_url, peer_url] =
            [self.etcd_port, self.peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        self.start(
            "etcd",
            [
                "--data-dir=etcd".to_owned(),
                "--unsafe-no-fsync".to_owned(),
                format!("--quota-backend-bytes={}", 8_u64 << 30),
                format!("--listen-client-urls={etcd_url}"),
                format!("--advertise-client-urls={etcd_url}"),
                format!("--listen-peer-urls={peer_url}"),
                format!("--initial-advertise-peer-urls={peer_url}"),
                format!("--initial-cluster=default={peer_url}"),
            ],
        )
    }

    async fn start_api_server(&self, etcd: &mut Process) -> Result<(Process, Client)> {
        let fixed = [
            "--cert-dir=certs",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/24",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            // With no controllers, there is no default account, and no one to untaint a new node.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ];
        let flags = fixed.map(String::from).into_iter().chain(self.flags.clone());
        let mut server =
            self.start("kube-apiserver", flags.chain([format!("--secure-port={}", self.port)]))?;
        let kubeconfig = write_kubeconfig(
            self.dir.path(),
            &self.cluster(),
            &json!({"token": self.token(ADMIN)}),
        )?;
        let client = wait_for("the API server", async || {
            etcd.ensure_running()?;
            server.ensure_running()?;
            // Until the server has written its certificate, there is no client to be had.
            let Ok(client) = Client::from_kubeconfig(&kubeconfig).await else {
                return Ok(None);
            };
            let ready =
                client.is_ok("/readyz").await && client.is_ok("/api/v1/namespaces/default").await;
            Ok(ready.then_some(client))
        })
        .await?;
        Ok((server, client))
    }
}

/// Writes a new kubeconfig into `dir`, with one context, named `testbed`.
pub fn write_kubeconfig(dir: &Path, cluster: &Value, user: &Value) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        "current-context": "testbed",
    });
    let (_, path) = tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(dir)?.keep()?;
    fs::write(&path, serde_saphyr::to_string(&config)?)?;
    Ok(path)
}
