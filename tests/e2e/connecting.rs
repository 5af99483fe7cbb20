//! Finding the cluster and the credentials as kubectl does.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::json;
use testbed::{
    control_plane::{CONTROLLER, write_kubeconfig},
    controller::Controller,
    wait_until,
};

use crate::test_cluster::{COUNTING, PLANNED, TestCluster};

async fn connects(cluster: &TestCluster, command: &mut Command) -> Result<Controller> {
    Controller::start(command, cluster.plane.dir()).await?.ready().await
}

#[tokio::test]
async fn the_kubeconfig_is_found_where_kubectl_finds_it() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let dir = cluster.plane.dir();
    let good = cluster.plane.kubeconfig(CONTROLLER)?;
    let wrong = write_kubeconfig(dir, &cluster.plane.cluster(), &json!({"token": "wrong"}))?;
    fs::create_dir(dir.join(".kube"))?;
    fs::copy(&good, dir.join(".kube/config"))?;
    connects(&cluster, cluster.command().env("KUBECONFIG", "")).await?;

    fs::copy(&wrong, dir.join(".kube/config"))?;
    connects(&cluster, cluster.command().env("KUBECONFIG", &wrong).arg("--kubeconfig").arg(&good))
        .await?;
    connects(
        &cluster,
        cluster.command().env("KUBECONFIG", &wrong).env("TAINT_EVICTOR_KUBECONFIG", &good),
    )
    .await?;

    fs::write(dir.join("blank"), "current-context: ''")?;
    fs::write(dir.join("elsewhere"), "current-context: elsewhere")?;
    let list = |first| format!("missing:{first}:{}", good.display());
    connects(&cluster, cluster.command().env("KUBECONFIG", list("blank"))).await?;
    connects(
        &cluster,
        cluster.command().env("KUBECONFIG", list("elsewhere")).arg("--context=testbed"),
    )
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_and_a_token_file_read_the_same_however_they_were_saved() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let dir = cluster.plane.dir();
    let kubeconfig =
        write_kubeconfig(dir, &cluster.plane.cluster(), &json!({"tokenFile": "token"}))?;
    let texts = [
        (kubeconfig.clone(), fs::read_to_string(&kubeconfig)?),
        (dir.join("token"), cluster.plane.token(CONTROLLER) + "\n"),
    ];
    let editors: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in editors {
        for (file, text) in &texts {
            fs::write(file, save(text))?;
        }
        cluster.launch_with(&kubeconfig, &[]).await?.ready().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_credential_plugin_is_run_again_when_its_token_is_refused() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (dir, version) = (cluster.plane.dir(), "client.authentication.k8s.io/v1");
    let issue = |token: &str| {
        let credential =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
        fs::write(dir.join("credential"), credential.to_string())
    };
    issue("expired")?;
    let plugin = json!({"exec": {"apiVersion": version, "command": "/bin/cat", "args": ["credential"], "interactiveMode": "Never"}});
    let controller = cluster
        .launch_with(&write_kubeconfig(dir, &cluster.plane.cluster(), &plugin)?, &[])
        .await?;
    controller.logged("HTTP 401").await?;

    issue(&cluster.plane.token(CONTROLLER))?;
    cluster.pod("p", 600).await?;
    cluster.taint(PLANNED).await?;
    controller.wait_for_metric(COUNTING, 1).await
}

#[tokio::test]
async fn the_leader_has_a_connection_open_for_each_removal_before_any_is_due() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let controller = cluster.start_direct(&["--max-concurrent-removals=12"]).await?;
    let warmed =
        r#"taint_evictor_api_calls_total{outcome="success",resource="version",verb="get"}"#;
    controller.wait_for_metric(warmed, 12).await?;
    // The two watches have connections of their own.
    wait_until("14 sockets", async || Ok(controller.process.sockets()? >= 14)).await
}
