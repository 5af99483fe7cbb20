//! What planning costs, beside reading the snapshot.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{client::path_of, controller::isolated, objects::yaml, process::memory_mib};

use crate::{
    Bench,
    fleet::{REPLICAS, node_numbers, pod_numbers},
    report::{Samples, Target, figure, heading, ratio},
    specimens::{self, APP, fill_in, node_name},
};

const PODS_PER_NODE: u32 = 30;

struct Run {
    seconds: f64,
    peak_mib: f64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    bench.fleet.reset(0, 0).await?;
    let mut seconds_per_pod = Vec::new();
    for (nodes, format) in [(1000, "yaml"), (1000, "json"), (5000, "json")] {
        let nodes = bench.scaled(nodes);
        let (pods, file) = (nodes * PODS_PER_NODE, bench.plane.dir().join("snapshot"));
        write_snapshot(bench, &file, nodes, format).await?;
        let file_mib = f64::from(u32::try_from(fs::metadata(&file)?.len() >> 10)?) / 1024.0;
        heading(&format!("plan: {nodes} nodes and {pods} pods, in {file_mib:.0} MiB of {format}"));
        let lost = |nodes: &str| [nodes, "--condition=Ready=Unknown"].map(String::from);
        // With no taint anywhere and no change, there is nothing to plan.
        let questions = [
            &[][..],
            &lost(&format!("--node={}", node_name(0))),
            &lost("--selector=topology.kubernetes.io/zone=north-z0z"),
        ];
        let mut runs: [Vec<Run>; 3] = Default::default();
        for _ in 0..bench.repeats {
            for (flags, runs) in questions.iter().zip(&mut runs) {
                runs.push(plan(bench, &file, flags)?);
            }
        }
        let [reading, one, third] = runs.each_ref().map(|it| Samples::of(it, |run| run.seconds));
        ratio("losing one node ÷ only reading, s", &one, &reading, Target::AtMost(2.0));
        ratio("losing a third ÷ only reading, s", &third, &reading, Target::AtMost(10.0));
        let peak = Samples::of(&runs[2], |it| it.peak_mib);
        figure("peak memory, MiB", &peak, Target::AtMost(file_mib.floor()));
        seconds_per_pod.push(Samples::of(&third.0, |it| it * 1e6 / f64::from(pods)));
        fs::remove_file(file)?;
    }
    let name = "losing a third, µs a pod: this ÷ the smaller";
    ratio(name, &seconds_per_pod[2], &seconds_per_pod[1], Target::AtMost(2.0));
    Ok(())
}

fn plan(bench: &Bench, snapshot: &Path, flags: &[String]) -> Result<Run> {
    let mut command = isolated(&bench.binary, bench.plane.dir());
    command.args(["plan", "-o=json", "--snapshot"]).arg(snapshot).args(flags);
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut peak_mib = 0.0;
    loop {
        peak_mib = memory_mib(child.id(), "VmHWM").unwrap_or(peak_mib);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "plan failed");
            return Ok(Run { seconds: started.elapsed().as_secs_f64(), peak_mib });
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Apps take turns to have no rule, anti-affinity, a spread constraint and a preference.
fn rules() -> [Value; 4] {
    let own = format!("labelSelector: {{matchLabels: {{app: {APP}}}}}");
    let [hosts, zones] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
        .map(|key| format!("topologyKey: {key}, {own}"));
    let avoid = |terms: String| format!("affinity: {{podAntiAffinity: {{{terms}}}}}");
    [
        "{}".to_owned(),
        avoid(format!("requiredDuringSchedulingIgnoredDuringExecution: [{{{hosts}}}]")),
        format!("topologySpreadConstraints: [{{{zones}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor}}]"),
        avoid(format!("preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 50, podAffinityTerm: {{{zones}}}}}]")),
    ]
    .map(|it| yaml(&it))
}

/// Writes copies of what kubectl prints for a real node, budget and pods. Each app has a budget.
async fn write_snapshot(bench: &Bench, file: &Path, nodes: u32, format: &str) -> Result<()> {
    let client = &bench.plane.client;
    let item = async |object: Value| {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
        let text = bench.plane.kubectl(&[
            "get",
            kind.context("no kind")?,
            name.context("no name")?,
            "-o",
            format,
        ])?;
        client.delete(&format!("{}?gracePeriodSeconds=0", path_of(&object)?)).await?;
        anyhow::Ok(match format {
            "yaml" => format!("- {}\n", text.trim_end().replace('\n', "\n  ")),
            _ => text,
        })
    };
    let node = item(specimens::create_node(client).await?).await?;
    let budget = item(client.add_budget(APP, APP).await?).await?;
    let mut pods = Vec::new();
    for rules in rules() {
        pods.push(item(specimens::create_pod(client, &rules).await?).await?);
    }
    let node_items = (0..nodes).map(|it| fill_in(node.as_bytes(), &node_numbers(it)));
    let pod_items = (0..nodes * PODS_PER_NODE).flat_map(|pod| {
        let numbers = pod_numbers(pod, pod % nodes);
        let (app, is_first) = (pod / REPLICAS, pod.is_multiple_of(REPLICAS));
        let texts = [Some(&pods[app as usize % pods.len()]), is_first.then_some(&budget)];
        texts.into_iter().flatten().map(move |it| fill_in(it.as_bytes(), &numbers))
    });
    let [head, between, tail] = match format {
        "yaml" => ["items:\n", "", "kind: List\n"],
        _ => [r#"{"items": ["#, ",", r#"], "kind": "List"}"#],
    };
    let mut out = BufWriter::new(File::create(file)?);
    for (index, item) in node_items.chain(pod_items).enumerate() {
        out.write_all(if index == 0 { head } else { between }.as_bytes())?;
        out.write_all(&item)?;
    }
    out.write_all(tail.as_bytes())?;
    Ok(out.flush()?)
}
