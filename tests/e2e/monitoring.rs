//! The alerts and the dashboard, against a real Prometheus.

use std::{fs, process::Command};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{
    client::Client,
    manifests::project_file,
    objects::yaml,
    process::{Process, free_ports, run},
    tools, wait_until,
};

use crate::test_cluster::{PLANNED, TestCluster};

fn rule_groups() -> Value {
    yaml(include_str!("../../manifests/components/monitoring/alerts.yaml"))["spec"].take()
}

/// Every string in `value` that is under this key.
fn strings<'a>(value: &'a Value, key: &str) -> Vec<&'a str> {
    let own = value.get(key).and_then(Value::as_str);
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    let children = fields.chain(value.as_array().into_iter().flatten());
    own.into_iter().chain(children.flat_map(|child| strings(child, key))).collect()
}

#[test]
fn each_alert_passes_its_promtool_test_and_has_a_runbook_entry() -> Result<()> {
    let (dir, groups) = (tempfile::tempdir()?, rule_groups());
    fs::write(dir.path().join("rules.json"), groups.to_string())?;
    let cases = fs::read_to_string(project_file("tests/cases/alerts.yaml"))?;
    fs::write(dir.path().join("cases.yaml"), &cases)?;
    run(Command::new(tools::prometheus("promtool")?).current_dir(&dir).args([
        "test",
        "rules",
        "cases.yaml",
    ]))?;

    let runbook = fs::read_to_string(project_file("docs/runbook.md"))?;
    for alert in strings(&groups, "alert") {
        assert!(
            cases.contains(&format!("alertname: {alert}\n        exp_alerts")),
            "{alert} never fires"
        );
        assert!(runbook.contains(&format!("## {alert}\n")), "{alert} has no runbook entry");
    }
    Ok(())
}

#[tokio::test]
async fn prometheus_scrapes_every_metric_in_use_and_answers_the_dashboards_queries() -> Result<()> {
    let cluster = TestCluster::new().await?;
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        cluster.plane.define_kind("monitoring.coreos.com", kind).await?;
    }
    cluster.plane.apply_manifests(&["monitoring"])?;
    let own = "namespaces/taint-evictor";
    let map =
        cluster.client.get(&format!("/api/v1/{own}/configmaps/taint-evictor-dashboard")).await?;
    let dashboard: Value =
        serde_json::from_str(map["data"]["taint-evictor.json"].as_str().unwrap())?;

    // What the Prometheus Operator would do with the ServiceMonitor.
    let monitor = cluster
        .client
        .get(&format!("/apis/monitoring.coreos.com/v1/{own}/servicemonitors/taint-evictor"))
        .await?;
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let selector: Vec<_> =
        labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    let service = cluster
        .client
        .list(&format!("/api/v1/{own}/services?labelSelector={}", selector.join(",")))
        .await?
        .remove(0);
    assert_eq!(service["spec"]["ports"][0]["name"], monitor["spec"]["endpoints"][0]["port"]);
    let controller = cluster.start(&[]).await?;
    let job = json!({"job_name": service["metadata"]["name"], "static_configs": [{"targets": [controller.address]}]});
    let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]});
    fs::write(cluster.plane.dir().join("prometheus.yml"), config.to_string())?;
    let address = format!("127.0.0.1:{}", free_ports::<1>()?[0]);
    let mut command = Command::new(tools::prometheus("prometheus")?);
    command
        .current_dir(cluster.plane.dir())
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let _prometheus = Process::start(
        command.arg(format!("--web.listen-address={address}")),
        &cluster.plane.dir().join("prometheus.log"),
    )?;

    let prometheus = Client::plain(&address)?;
    let answers = async |query: &str| {
        let encoded: Vec<_> = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = prometheus.get(&format!("/api/v1/query?query={}", encoded.concat())).await;
        Ok(reply.is_ok_and(|it| {
            it["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
        }))
    };
    wait_until("a scrape", async || answers("up == 1").await).await?;
    // The whole incident is over between two scrapes, and its taint is one that nobody knew of.
    let names: Vec<_> = (0..8).map(|n| format!("p{n}")).collect();
    try_join_all(names.iter().map(|name| cluster.pod(name, 0))).await?;
    cluster.taint(PLANNED).await?;
    let seen = r#"round(sum(increase(taint_evictor_removals_total{taint="k"}[30s]))) >= 8"#;
    wait_until(seen, async || answers(seen).await).await?;

    let (panels, rules) = (strings(&dashboard, "expr"), rule_groups());
    assert!(panels.len() >= 12);
    for query in &panels {
        let query = query.replace("$__rate_interval", "5m").replace("$__range", "1h");
        wait_until(&query, async || answers(&query).await).await?;
    }
    let served = controller.metrics().await?;
    let words = panels
        .into_iter()
        .chain(strings(&rules, "expr"))
        .flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for name in words.filter(|word| word.starts_with("taint_") || word.starts_with("process_")) {
        assert!(
            served.lines().any(|line| line.split([' ', '{']).next() == Some(name)),
            "{name} is not served"
        );
    }
    Ok(())
}
