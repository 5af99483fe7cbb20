//! `taint-evictor webhook`, through a real API server and by itself.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use testbed::{
    binaries::program,
    client::{Client, path_of},
    control_plane::{ADMIN, ControlPlane, write_kubeconfig},
    controller::{Controller, isolated},
    manifests::project_file,
    objects::{pod, random_tolerations, tolerating},
    process::run,
    wait_for, wait_until,
};

use crate::test_cluster::{NODE, TestCluster, binary};

const SECONDS: [&str; 2] =
    ["--default-not-ready-toleration-seconds=20", "--default-unreachable-toleration-seconds=40"];

pub async fn start(dir: &Path, flags: &[&str]) -> Result<Controller> {
    let mut command = isolated(binary(), dir);
    command.args(["webhook", "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
    Controller::start(command.args(flags), dir).await
}

/// Installs the component with the manual's openssl recipe, and points its Service at a real
/// process.
async fn install(plane: &ControlPlane, flags: &[&str]) -> Result<Controller> {
    plane.apply_manifests(&["webhook"])?;
    let manual = fs::read_to_string(project_file("docs/controller.md"))?;
    let mut blocks = manual.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let recipe = blocks.find(|block| block.contains("openssl")).unwrap();
    let path =
        format!("{}:{}", program("kubectl")?.parent().unwrap().display(), std::env::var("PATH")?);
    let mut shell = Command::new("sh");
    shell
        .env_clear()
        .env("PATH", path)
        .env("HOME", plane.dir())
        .env("KUBECONFIG", plane.kubeconfig(ADMIN)?);
    run(shell.current_dir(plane.dir()).args(["-ec", recipe]))?;
    plane.client.get("/api/v1/namespaces/taint-evictor/secrets/taint-evictor-webhook-tls").await?;

    let webhook = start(plane.dir(), flags).await?;
    let port = webhook.address.rsplit(':').next().unwrap();
    let alias = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
    plane
        .client
        .patch("/api/v1/namespaces/taint-evictor/services/taint-evictor-webhook", &alias)
        .await?;
    let steps = format!(
        r#"[{{"op": "replace", "path": "/webhooks/0/clientConfig/service/port", "value": {port}}}]"#
    );
    plane.kubectl(&[
        "patch",
        "mutatingwebhookconfiguration",
        "taint-evictor",
        "--type=json",
        "--patch",
        &steps,
    ])?;
    wait_until("the webhook to be called", async || {
        Ok(admitted(&plane.client, &json!([])).await?[0]["tolerationSeconds"] == 20)
    })
    .await?;
    Ok(webhook)
}

/// The tolerations that a new pod ends up with.
async fn admitted(client: &Client, tolerations: &Value) -> Result<Value> {
    let path = "/api/v1/namespaces/default/pods?dryRun=All";
    Ok(client.post(path, &pod("p", NODE, tolerations)).await?["spec"]["tolerations"].take())
}

#[tokio::test]
async fn a_new_pod_gets_exactly_what_the_plugin_would_give() -> Result<()> {
    let cluster =
        TestCluster::with_flags(&["--disable-admission-plugins=DefaultTolerationSeconds"]).await?;
    let reference = ControlPlane::start(&SECONDS).await?;
    let older = cluster.client.add_pod("older", NODE, &json!([])).await?;
    let _webhook = install(&cluster.plane, &SECONDS).await?;
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let list = random_tolerations(&mut rng);
        assert_eq!(
            admitted(&cluster.client, &list).await?,
            admitted(&reference.client, &list).await?,
            "{list}"
        );
    }

    let relabel = json!({"metadata": {"labels": {"a": "b"}}});
    let updated = cluster.client.patch(&path_of(&older)?, &relabel).await?;
    assert!(updated["spec"]["tolerations"].is_null(), "an update is not touched");
    let deployment = cluster
        .client
        .get("/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor-webhook")
        .await?;
    let own = json!({"metadata": {"name": "own"}, "spec": deployment["spec"]["template"]["spec"]});
    let own = cluster.client.post("/api/v1/namespaces/taint-evictor/pods", &own).await?;
    assert!(own["spec"]["tolerations"].is_null(), "its own namespace is left out");
    Ok(())
}

#[tokio::test]
async fn it_can_override_the_stock_plugin_and_its_absence_blocks_no_pod() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let mut webhook =
        install(&cluster.plane, &[&SECONDS[..], &["--override-stock-defaults"]].concat()).await?;
    let seconds = async || {
        let list = admitted(&cluster.client, &tolerating("k", Some(300))).await?;
        anyhow::Ok(
            list.as_array()
                .unwrap()
                .iter()
                .map(|it| it["tolerationSeconds"].clone())
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(seconds().await?, [300, 20, 40]);
    assert!(webhook.stop().await?.success());
    assert_eq!(seconds().await?, [300, 300, 300]);
    Ok(())
}

#[tokio::test]
async fn the_cert_manager_component_issues_the_secret_that_the_webhook_mounts() -> Result<()> {
    let cluster = TestCluster::new().await?;
    for kind in ["Issuer", "Certificate"] {
        cluster.plane.define_kind("cert-manager.io", kind).await?;
    }
    cluster.plane.apply_manifests(&["webhook", "cert-manager"])?;
    let field = |object, path: &str| {
        cluster.plane.kubectl(&[
            "get",
            object,
            "-n=taint-evictor",
            &format!("-o=jsonpath={{{path}}}"),
        ])
    };
    let certificate = "certificate/taint-evictor-webhook";
    assert_eq!(
        field(certificate, ".spec.secretName")?,
        field("deployment/taint-evictor-webhook", "..secretName")?
    );
    let source = field(
        "mutatingwebhookconfiguration/taint-evictor",
        r".metadata.annotations.cert-manager\.io/inject-ca-from",
    )?;
    assert_eq!(source, format!("taint-evictor/{}", field(certificate, ".metadata.name")?));
    Ok(())
}

/// Writes a new certificate and key into `dir`, and returns a copy of the certificate to trust.
pub fn issue(dir: &Path, name: &str) -> Result<PathBuf> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(dir.join("tls.key"), issued.signing_key.serialize_pem())?;
    fs::write(dir.join(name), issued.cert.pem())?;
    // As an editor on Windows would save it.
    fs::write(dir.join("tls.crt"), format!("\u{feff}{}", issued.cert.pem().replace('\n', "\r\n")))?;
    Ok(dir.join(name))
}

pub async fn client_trusting(certificate: &Path, webhook: &Controller) -> Result<Client> {
    let server = json!({"server": format!("https://{}", webhook.address), "certificate-authority": certificate});
    Client::from_kubeconfig(&write_kubeconfig(certificate.parent().unwrap(), &server, &json!({}))?)
        .await
}

#[tokio::test]
async fn a_bad_review_gets_a_4xx_and_the_server_lives_on() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let trusted = issue(dir.path(), "ca.crt")?;
    let webhook = start(dir.path(), &[]).await?;
    let client = client_trusting(&trusted, &webhook).await?;
    let review = |operation: &str, object: Value| json!({"request": {"uid": "u", "operation": operation, "object": object}});
    let padded = |bytes: usize| review("CREATE", json!({"spec": {}, "padding": "x".repeat(bytes)}));
    for (body, want) in [
        (Value::Null, 400),
        (json!("text"), 400),
        (json!({"request": {}}), 400),
        (review("CREATE", Value::Null), 400),
        (review("CREATE", json!({"spec": {"tolerations": 5}})), 400),
        (padded(8 << 20), 413),
        (padded((8 << 20) - 200), 200),
        (review("DELETE", Value::Null), 200),
    ] {
        let (code, reply) = client.send(Method::POST, "/mutate", "application/json", &body).await?;
        assert_eq!(code, want, "{reply}");
    }

    // With no Content-Length, the size shows only as the body comes.
    fs::write(dir.path().join("large"), vec![b' '; 9 << 20])?;
    let flags = "--silent --noproxy * --cacert ca.crt --http1.1 --header Transfer-Encoding:chunked --data-binary @large";
    let mut curl = Command::new("curl");
    curl.current_dir(&dir).args(flags.split(' ')).args(["--write-out", " %{http_code}"]);
    let reply = run(curl.arg(format!("https://{}/mutate", webhook.address)))?;
    assert_eq!(String::from_utf8(reply)?, "the review is larger than 8 MiB 413");
    assert!(client.is_ok("/healthz").await);
    Ok(())
}

#[tokio::test]
async fn a_rotated_certificate_is_served_and_a_broken_one_is_not() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let old = issue(dir.path(), "old.crt")?;
    let webhook = start(dir.path(), &[]).await?;
    fs::write(dir.path().join("tls.key"), rcgen::KeyPair::generate()?.serialize_pem())?;
    webhook.logged("keeping the old certificate").await?;
    assert!(client_trusting(&old, &webhook).await?.is_ok("/healthz").await);
    let error = start(dir.path(), &[]).await.err().unwrap().to_string();
    assert!(error.contains("tls.crt and tls.key are not a PEM certificate and its key"), "{error}");

    let new = issue(dir.path(), "new.crt")?;
    wait_for("the new certificate", async || {
        Ok(client_trusting(&new, &webhook).await?.fetch("/healthz").await.ok())
    })
    .await?;
    assert!(!client_trusting(&old, &webhook).await?.is_ok("/healthz").await);
    Ok(())
}
