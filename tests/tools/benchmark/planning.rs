//! What planning costs, beside reading the snapshot.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{control_plane::ADMIN, controller::isolated, process::memory_mib};

use crate::{
    Bench,
    apps::{Apps, PODS_PER_NODE},
    report::{Samples, Target, figure, heading, ratio},
    specimens::{self, fill_in, node_name},
};

const DIES: &str = "--condition=Ready=Unknown";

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
        let lost = |nodes: &str| [nodes, DIES].map(String::from);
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
        if nodes == bench.scaled(1000) && format == "json" {
            let sweeps = (0..bench.repeats)
                .map(|_| Ok(plan(bench, &file, &["--sweep=node".to_owned()])?.seconds));
            ratio(
                "sweeping every node ÷ only reading, s",
                &Samples(sweeps.collect::<Result<_>>()?),
                &reading,
                Target::AtMost(3.0),
            );
        }
        let peak = Samples::of(&runs[2], |it| it.peak_mib);
        figure("peak memory, MiB", &peak, Target::AtMost(file_mib.floor()));
        seconds_per_pod.push(Samples::of(&third.0, |it| it * 1e6 / f64::from(pods)));
        fs::remove_file(file)?;
    }
    let name = "losing a third, µs a pod: this ÷ the smaller";
    ratio(name, &seconds_per_pod[2], &seconds_per_pod[1], Target::AtMost(2.0));
    Ok(())
}

pub async fn live(bench: &Bench) -> Result<()> {
    let (bench, nodes) = (bench.afresh().await?, bench.scaled(1000));
    let (plane, fleet) = (&bench.plane, &bench.fleet);
    heading(&format!("a live plan: {nodes} nodes and {} pods", nodes * PODS_PER_NODE));
    let apps = Apps::of(&plane.client, async |it| fleet.template_of(&it).await).await?;
    fleet
        .write(apps.copies(nodes).map(|(template, numbers)| fleet.copy(template, &numbers)))
        .await?;
    let mut seconds = Vec::new();
    for _ in 0..bench.repeats {
        let mut plan = isolated(&bench.binary, plane.dir());
        plan.args(["plan", "--node", &node_name(0), DIES, "--kubeconfig"])
            .arg(plane.kubeconfig(ADMIN)?);
        let kubectl = timed(plane.kubectl_command()?.args(["get", "pods", "-A", "-o=json"]))?;
        seconds.push([kubectl.seconds, timed(&mut plan)?.seconds]);
    }
    let [kubectl, ours] = [0, 1].map(|side| Samples::of(&seconds, |it| it[side]));
    ratio(
        "kubectl get pods -A -o json, and one node's plan, s",
        &kubectl,
        &ours,
        Target::AtLeast(20.0),
    );
    Ok(())
}

fn plan(bench: &Bench, snapshot: &Path, flags: &[String]) -> Result<Run> {
    let mut command = isolated(&bench.binary, bench.plane.dir());
    timed(command.args(["plan", "-o=json", "--snapshot"]).arg(snapshot).args(flags))
}

fn timed(command: &mut Command) -> Result<Run> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut peak_mib = 0.0;
    loop {
        peak_mib = memory_mib(child.id(), "VmHWM").unwrap_or(peak_mib);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            return Ok(Run { seconds: started.elapsed().as_secs_f64(), peak_mib });
        }
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Writes copies of what kubectl prints for real objects.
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
        specimens::remove(client, &object).await?;
        Ok(match format {
            "yaml" => format!("- {}\n", text.trim_end().replace('\n', "\n  ")),
            _ => text,
        })
    };
    let [head, between, tail] = match format {
        "yaml" => ["items:\n", "", "kind: List\n"],
        _ => [r#"{"items": ["#, ",", r#"], "kind": "List"}"#],
    };
    let (apps, mut out) = (Apps::of(client, item).await?, BufWriter::new(File::create(file)?));
    for (index, (text, numbers)) in apps.copies(nodes).enumerate() {
        out.write_all(if index == 0 { head } else { between }.as_bytes())?;
        out.write_all(&fill_in(text.as_bytes(), &numbers))?;
    }
    out.write_all(tail.as_bytes())?;
    Ok(out.flush()?)
}
