//! `compare` and `run --mode shadow`, beside the real built-in controller, with read-only rights.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Command,
    time::Instant,
};

use anyhow::Result;
use futures::future::try_join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use testbed::{
    cases::{Case, HORIZON},
    control_plane::CONTROLLER,
    controller::{Controller, isolated},
    manifests::project_file,
    objects::{pod, yaml},
    process::{Process, run},
    secs, wait_for, wait_until,
};

use crate::{
    policies::{POLICY, set_rules},
    test_cluster::{DELETED, NODE, PLANNED, REMOVED, TestCluster, UNREACHABLE, binary},
    timing::Run,
};

/// A running `compare`.
struct Compare {
    process: Process,
    report: PathBuf,
}

/// Applies the shadow overlay, and returns a kubeconfig for its account that goes through the
/// proxy.
async fn read_only_kubeconfig(cluster: &TestCluster) -> Result<PathBuf> {
    cluster.plane.kubectl(&[
        "apply",
        "--warnings-as-errors",
        "-k",
        &project_file("manifests/shadow").to_string_lossy(),
    ])?;
    cluster.plane.service_account_kubeconfig(&cluster.proxy.cluster()).await
}

impl Compare {
    async fn start(cluster: &TestCluster, flags: &[&str]) -> Result<Self> {
        let report = cluster.plane.dir().join(format!("report-{}", fastrand::u32(..)));
        let log = report.with_extension("log");
        let mut command = isolated(binary(), cluster.plane.dir());
        command.arg("compare").args(flags).env("KUBECONFIG", read_only_kubeconfig(cluster).await?);
        command.stdout(File::create(&report)?).stderr(File::create(&log)?);
        let process = Process::start_with_own_output(&mut command, &log)?;
        wait_until("the line of counts", async || {
            Ok(process.log().contains("0 Agree, 0 BuiltinEarlier"))
        })
        .await?;
        Ok(Self { process, report })
    }

    /// The exit code and the report.
    async fn end(mut self) -> Result<(Option<i32>, String)> {
        Ok((self.process.exit().await?.code(), fs::read_to_string(&self.report)?))
    }

    async fn interrupt_at(self, counts: &str) -> Result<(Option<i32>, String)> {
        wait_until(counts, async || Ok(self.process.log().contains(counts))).await?;
        self.process.signal(Signal::INT)?;
        self.end().await
    }
}

fn finding<'a>(report: &'a Value, pod: &Value) -> &'a Value {
    let mut findings = report["pods"].as_array().unwrap().iter();
    findings.find(|it| it["uid"] == pod["metadata"]["uid"]).unwrap_or(&Value::Null)
}

/// The body and then the code that a caller gets who is not inside the controller's pod.
fn asked_from_outside(controller: &Controller, path: &str) -> Result<String> {
    let mut curl = Command::new("curl");
    curl.args("--silent --noproxy * --interface 127.0.0.6 --write-out %{http_code}".split(' '));
    Ok(String::from_utf8(run(curl.arg(format!("http://{}{path}", controller.address)))?)?)
}

fn assert_only_reads(cluster: &TestCluster) {
    assert_eq!(cluster.proxy.calls("").len(), cluster.proxy.calls("GET").len());
}

#[tokio::test]
async fn each_pod_of_the_cases_gets_the_right_verdict_and_cause() -> Result<()> {
    let cluster = TestCluster::alone().await?;
    let _built_in = cluster.plane.start_unlimited_built_in().await?;
    let cases = Case::all().into_iter().filter(|case| !case.restarts());
    let mut runs = try_join_all(cases.map(|case| Run::set_up(case, &cluster.client))).await?;
    let compare = Compare::start(
        &cluster,
        &[&format!("--duration={}s", HORIZON + 1), "-o", "json", "--check"],
    )
    .await?;
    let start = Instant::now();
    try_join_all(runs.iter_mut().map(|run| run.play_all(start))).await?;
    let (code, text) = compare.end().await?;
    let report: Value = serde_json::from_str(&text)?;

    for Run { case, pods, .. } in &runs {
        for (name, ours) in &case.want {
            let theirs = case.builtin.as_ref().map_or(ours.map(f64::from), |times| times[name]);
            let want = match (ours.map(f64::from), theirs) {
                (None, None) => None,
                (ours, theirs) if ours == theirs => Some("Agree"),
                (ours, Some(theirs)) if ours.is_none_or(|ours| theirs < ours) => {
                    Some("BuiltinEarlier")
                }
                _ => Some("BuiltinLater"),
            };
            let found = finding(&report, &pods[name]);
            assert_eq!(found["verdict"].as_str(), want, "{}: {name}: {found}", case.name);
            let cause = match (&*case.name, want) {
                (_, None | Some("Agree")) => "null",
                ("seconds-edited", _) => "were edited",
                ("stricter-taint-arrives-later", _) => "a stricter taint came",
                ("stricter-taint-is-removed", _) => "a stricter taint went",
                _ => "overflow",
            };
            assert!(found["cause"].to_string().contains(cause), "{found}");
        }
    }
    let summary =
        ["builtinEarlier", "builtinLater", "undecided"].map(|count| &report["summary"][count]);
    assert_eq!((code, summary), (Some(3), [&json!(3), &json!(2), &json!(1)]), "{text}");
    assert_only_reads(&cluster);
    Ok(())
}

#[tokio::test]
async fn ctrl_c_prints_a_table_with_the_differences_first_and_their_causes() -> Result<()> {
    let cluster =
        TestCluster::with_flags(&["--disable-admission-plugins=DefaultTolerationSeconds"]).await?;
    let _built_in = cluster.plane.start_unlimited_built_in().await?;
    let mut mirror = pod("mirror", NODE, &json!([]));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    cluster.client.run_pod(&mirror).await?;
    cluster.pod("agreed", 0).await?;
    cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    cluster.client.add_node("dead").await?;
    cluster.client.add_pod("bare", "dead", &json!([])).await?;
    let compare = Compare::start(&cluster, &["--tolerance=5s"]).await?;
    cluster.taint(PLANNED).await?;
    cluster.client.set_taints("dead", &[UNREACHABLE]).await?;

    let (code, table) = compare.interrupt_at("1 Agree, 3 BuiltinEarlier").await?;
    let lines: Vec<&str> = table.lines().collect();
    assert_eq!((code, lines.len()), (Some(0), 14), "{table}");
    assert!(
        lines[2].starts_with("1 Agree, 3 BuiltinEarlier") && lines[8].starts_with("Agree"),
        "{table}"
    );
    for (pod, cause) in [
        ("mirror", "a mirror pod"),
        ("web", "PodDisruptionBudget guard would have held it, until the time-out"),
        ("bare", "a default toleration applied"),
    ] {
        let row = lines.iter().find(|it| it.contains(&format!("default/{pod} "))).expect(&table);
        let note = row.rsplit(' ').next().unwrap();
        assert!(lines.iter().any(|it| it.starts_with(note) && it.contains(cause)), "{table}");
    }
    assert!(lines.iter().all(|it| it.len() <= 120), "{table}");
    println!("{table}");
    Ok(())
}

#[tokio::test]
async fn a_control_that_would_have_delayed_a_pod_is_named() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _built_in = cluster.plane.start_unlimited_built_in().await?;
    let pod = cluster.pod("p", 0).await?;
    let flags = ["--taint-settle=1m", "--max-affected-nodes=0"];
    let comparisons =
        try_join_all(flags.map(async |flag| Compare::start(&cluster, &[flag, "-o=json"]).await))
            .await?;
    cluster.taint(PLANNED).await?;
    for (compare, flag) in comparisons.into_iter().zip(flags) {
        let report: Value =
            serde_json::from_str(&compare.interrupt_at("1 BuiltinEarlier").await?.1)?;
        let (name, _) = flag.split_once('=').unwrap();
        assert_eq!(finding(&report, &pod)["cause"], format!("{name} would have delayed it"));
    }
    Ok(())
}

#[tokio::test]
async fn an_empty_report_says_what_was_watched_and_a_blind_one_is_an_error() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (code, table) =
        Compare::start(&cluster, &["--duration=1s", "--check"]).await?.end().await?;
    assert!(
        code == Some(0)
            && table.contains("Watched all nodes")
            && table.contains("Nothing happened"),
        "{table}"
    );
    let (_, text) = Compare::start(&cluster, &["--duration=1s", "-o=yaml"]).await?.end().await?;
    assert_eq!((&yaml(&text)["pods"], &yaml(&text)["summary"]["agree"]), (&json!([]), &json!(0)));

    // This user has the rights of `run`, which do not include budgets.
    let mut blind = isolated(binary(), cluster.plane.dir());
    blind
        .args(["compare", "--duration=1s", "--check", "--kubeconfig"])
        .arg(cluster.plane.kubeconfig(CONTROLLER)?);
    let output = blind.output()?;
    let said = String::from_utf8(output.stderr)?;
    assert!(
        said.contains("cannot list poddisruptionbudgets: RBAC")
            && said.contains("nothing was compared"),
        "{said}"
    );
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    Ok(())
}

#[tokio::test]
async fn shadow_mode_serves_a_report_counts_verdicts_and_writes_nothing() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let _built_in = cluster.plane.start_unlimited_built_in().await?;
    let kubeconfig = read_only_kubeconfig(&cluster).await?;
    let deployment = cluster
        .client
        .get("/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor")
        .await?;
    let args: Vec<String> = serde_json::from_value(
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone(),
    )?;
    // No kubelet mounts the ConfigMap.
    let mounted = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/base");
    let args: Vec<_> = args.iter().map(|it| it.replace("/etc/taint-evictor", mounted)).collect();
    let flags: Vec<&str> =
        args[1..].iter().map(String::as_str).chain(["--leader-elect", "--tolerance=5s"]).collect();
    let mut shadow = cluster.launch_with(&kubeconfig, &flags).await?.ready().await?;
    let (agreed, held) = (cluster.pod("agreed", 0).await?, cluster.pod("web", 0).await?);
    cluster.client.add_budget("guard", "web").await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&agreed, DELETED).await?;

    for verdict in ["Agree", "BuiltinEarlier"] {
        shadow
            .wait_for_metric(
                &format!("taint_evictor_shadow_verdicts_total{{verdict=\"{verdict}\"}}"),
                1,
            )
            .await?;
    }
    let report =
        wait_for("the report", async || Ok(shadow.admin.get("/report").await.ok())).await?;
    assert_eq!(
        (&report["summary"]["agree"], report["pods"].as_array().map(Vec::len)),
        (&json!(1), Some(1))
    );
    let time = |field: &str| {
        serde_json::from_value::<chrono::DateTime<chrono::Utc>>(
            finding(&report, &held)[field].clone(),
        )
    };
    assert!((time("evictorAt")? - time("builtinAt")?).to_std()?.abs_diff(secs(600.0)) < secs(5.0));
    assert_eq!(shadow.metric(REMOVED).await?, Some(0.0));
    let open = asked_from_outside(&shadow, "/report")?;
    assert!(open.ends_with("200") && open.contains("web"), "{open}");
    assert!(shadow.stop().await?.success());
    assert_only_reads(&cluster);

    let rights = cluster.plane.kubectl(&[
        "auth",
        "can-i",
        "--list",
        "-n=taint-evictor",
        "--as=system:serviceaccount:taint-evictor:taint-evictor",
    ])?;
    let writes = |line: &&str| {
        ["create", "update", "patch", "delete"].iter().any(|verb| line.contains(verb))
    };
    assert!(rights.lines().filter(writes).all(|line| line.starts_with("selfsubject")), "{rights}");
    Ok(())
}

#[tokio::test]
async fn both_modes_name_the_rule_that_makes_a_difference_and_a_confined_report_stays_in_its_pod()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let _built_in = cluster.plane.start_unlimited_built_in().await?;
    let rule = |app, set| {
        format!("{{name: {app}, match: {{podSelector: {{matchLabels: {{app: {app}}}}}}}, {set}}}")
    };
    set_rules(
        &cluster,
        &[
            rule("pilot", "ignore: true"),
            rule("slow", "settle: 1h"),
            rule("db", "pdbTimeout: never"),
        ]
        .join(","),
    )?;
    cluster.client.add_budget("db", "db").await?;
    let pods = [
        cluster.pod("pilot", 2).await?,
        cluster.pod("slow", 2).await?,
        cluster.pod("db", 2).await?,
    ];
    let compare = Compare::start(&cluster, &[POLICY, "-o", "json"]).await?;
    let kubeconfig = read_only_kubeconfig(&cluster).await?;
    let flags = [POLICY, "--mode=shadow", "--confine-report"];
    let shadow = cluster.launch_with(&kubeconfig, &flags).await?.ready().await?;
    cluster.taint(PLANNED).await?;
    shadow
        .wait_for_metric(r#"taint_evictor_shadow_verdicts_total{verdict="BuiltinEarlier"}"#, 3)
        .await?;
    let printed = serde_json::from_str(&compare.interrupt_at("3 BuiltinEarlier").await?.1)?;
    let causes = [
        "its taint is ignored (policy rule pilot)",
        "the settle time would have delayed it (policy rule slow)",
        "PodDisruptionBudget db would have held it (policy rule db), for ever",
    ];
    for report in [printed, shadow.admin.get("/report").await?] {
        assert_eq!(pods.each_ref().map(|pod| finding(&report, pod)["cause"].clone()), causes);
    }
    let refused = asked_from_outside(&shadow, "/report")?;
    assert!(refused.ends_with("403") && !refused.contains("pilot"), "{refused}");
    assert!(asked_from_outside(&shadow, "/metrics")?.ends_with("200"));
    assert_only_reads(&cluster);
    Ok(())
}
