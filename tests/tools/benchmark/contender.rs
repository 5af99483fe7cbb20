//! Starts either controller, and times both in the same way.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    control_plane::UNLIMITED,
    controller::Controller,
    objects::{node_path, pod},
    process::Process,
};
use tokio::time::sleep;

use crate::{Bench, observer::Observer, policies, replacing};

/// A process that uses less than this share of a core has nothing left to do.
const QUIET: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Evictor,
    /// taint-evictor with the policy file that the part has written.
    WithPolicy,
    ReplacingFirst,
    /// The built-in controller, with its limit of 20 calls a second.
    Stock,
    Unlimited,
}

enum Running {
    Evictor(Box<Controller>),
    BuiltIn(Process),
}

/// A running controller.
pub struct Contender {
    running: Running,
    /// From the start of the process until it had removed a pod that was due all along.
    pub ready_after: Duration,
}

impl Contender {
    pub async fn start(bench: &Bench, side: Side) -> Result<Self> {
        Self::start_at(bench, side, &bench.plane.cluster()).await
    }

    /// taint-evictor reaches the API server by way of `cluster`.
    pub async fn start_at(bench: &Bench, side: Side, cluster: &Value) -> Result<Self> {
        let client = &bench.plane.client;
        let mut canary = pod("canary", "canary", &json!([]));
        canary["metadata"]["namespace"] = "kube-public".into();
        let path = path_of(&client.run_pod(&canary).await?)?;
        client.add_node("canary").await?;
        client.set_taints("canary", &["canary:NoExecute"]).await?;
        let mut observer = Observer::start(client, "kube-public").await?;

        let started = Instant::now();
        let mut contender = Self::launch(bench, side, cluster).await?;
        contender.ready_after = observer.departures(1).await?["canary"] - started;
        if let Err(error) = client.delete(&format!("{path}?gracePeriodSeconds=0")).await {
            // Where there is a stand-in for the kubelets, it may have been first.
            ensure!(!client.is_ok(&path).await, error);
        }
        client.delete(&node_path("canary")).await?;
        Ok(contender)
    }

    /// Each controller has the service account that it is deployed with. It need not be ready on return.
    pub async fn launch(bench: &Bench, side: Side, cluster: &Value) -> Result<Self> {
        let (plane, own_account) = (&bench.plane, ["--use-service-account-credentials"]);
        let running = match side {
            Side::Evictor | Side::WithPolicy | Side::ReplacingFirst => {
                let flags = match side {
                    Side::WithPolicy => Some(policies::FLAG),
                    Side::ReplacingFirst => Some(replacing::FLAG),
                    _ => None,
                };
                let kubeconfig = plane.service_account_kubeconfig(cluster).await?;
                Running::Evictor(
                    plane
                        .launch_controller_with(&bench.binary, &kubeconfig, flags.as_slice())
                        .await?
                        .into(),
                )
            }
            Side::Stock => Running::BuiltIn(plane.launch_built_in(&own_account).await?),
            Side::Unlimited => Running::BuiltIn(
                plane.launch_built_in(&[&own_account[..], &UNLIMITED].concat()).await?,
            ),
        };
        Ok(Self { running, ready_after: Duration::ZERO })
    }

    pub fn process(&self) -> &Process {
        match &self.running {
            Running::Evictor(controller) => &controller.process,
            Running::BuiltIn(process) => process,
        }
    }

    pub fn evictor(&self) -> Option<&Controller> {
        match &self.running {
            Running::Evictor(controller) => Some(controller),
            Running::BuiltIn(_) => None,
        }
    }

    /// Waits until it is idle, which includes having written its Events.
    pub async fn settle(&self) -> Result<()> {
        for _ in 0..120 {
            let before = self.process().cpu_seconds()?;
            sleep(Duration::from_secs(1)).await;
            if self.process().cpu_seconds()? - before < QUIET {
                return Ok(());
            }
        }
        bail!("the controller is still busy after two minutes")
    }

    /// taint-evictor is stopped in good order, so that the next need not wait for its Lease.
    pub async fn stop(self) -> Result<()> {
        if let Running::Evictor(mut controller) = self.running {
            ensure!(controller.stop().await?.success(), "{}", controller.process.last_words());
        }
        Ok(())
    }
}
