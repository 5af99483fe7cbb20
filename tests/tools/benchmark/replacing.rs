//! A node of single-replica Deployments is emptied: how long it takes, and how long they are down.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use testbed::{
    departures::Departures,
    wait_until,
    workloads::{Runners, deployment},
};

use crate::{
    Bench,
    contender::{Contender, Side},
    draining::start_drain,
    report::{Samples, Target, figure, heading, ratio},
};

pub const FLAG: &str = "--policy=replace.yaml";
const POLICY: &str =
    "{apiVersion: taint-evictor/v1, kind: Policy, rules: [{name: all, replaceFirst: true}]}";
const POOL: &str = "default";

struct Run {
    seconds: f64,
    /// Until the node is empty and all the Services are served.
    until_served: f64,
    /// The mean over the Services.
    downtime: f64,
    /// These two are taint-evictor's: its calls a pod, and its MiB before the taint.
    calls: f64,
    idle_memory: f64,
}

/// What empties the node.
#[derive(Clone, Copy, Debug)]
enum Mover {
    Taint(Side),
    KubectlDrain,
    OwnDrain,
}

/// The pods go back and forth between two nodes.
struct Shuttle<'a> {
    bench: &'a Bench,
    runners: Runners,
    services: Vec<String>,
    nodes: [&'static str; 2],
}

pub async fn run(bench: &Bench) -> Result<()> {
    let bench = &bench.afresh().await?;
    let (client, start_up) = (&bench.plane.client, Duration::from_secs(bench.scaled(10).into()));
    let names: Vec<String> = (0..bench.scaled(100)).map(|n| format!("app-{n}")).collect();
    heading(&format!(
        "A node of {} single-replica Deployments, whose pods take {start_up:?} to start",
        names.len()
    ));
    fs::write(bench.plane.dir().join("replace.yaml"), POLICY)?;
    let services = names.iter().map(|it| format!("{POOL}/{it}")).collect();
    let mut shuttle = Shuttle {
        bench,
        runners: Runners::start(&bench.plane).await?,
        services,
        nodes: ["one", "two"],
    };
    client.add_pool_node(shuttle.nodes[0], POOL).await?;
    for name in &names {
        client.deploy(&deployment(POOL, name, 1), &Value::Null).await?;
    }
    shuttle.all_ready().await?;
    client.add_pool_node(shuttle.nodes[1], POOL).await?;
    shuttle.runners.kubelets.set_start_up(start_up);

    let (mut rounds, mut plain_memory) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats {
        let ours = shuttle.empty(Mover::Taint(Side::ReplacingFirst)).await?;
        rounds.push([
            ours,
            shuttle.empty(Mover::Taint(Side::Unlimited)).await?,
            shuttle.empty(Mover::KubectlDrain).await?,
            shuttle.empty(Mover::OwnDrain).await?,
        ]);
        let plain = Contender::start(bench, Side::Evictor).await?;
        plain.settle().await?;
        plain_memory.push(plain.process().memory_mib("VmRSS")?);
        plain.stop().await?;
    }
    let of = |side: usize, pick: fn(&Run) -> f64| Samples::of(&rounds, |it| pick(&it[side]));
    figure("until the last pod is told to stop, s", &of(0, |it| it.seconds), Target::AtMost(15.0));
    figure("downtime a Service, s", &of(0, |it| it.downtime), Target::AtMost(0.0));
    for (side, name) in [(1, "unlimited built-in"), (2, "kubectl drain")] {
        figure(&format!("{name}: until the last pod, s"), &of(side, |it| it.seconds), Target::None);
        figure(
            &format!("{name}: downtime a Service, s"),
            &of(side, |it| it.downtime),
            Target::None,
        );
    }
    let [kubectl, own] = [2, 3].map(|side| of(side, |it| it.until_served));
    ratio(
        "until empty and served, s: kubectl drain, and drain",
        &kubectl,
        &own,
        Target::AtLeast(1.0),
    );
    figure("drain: until the last pod, s", &of(3, |it| it.seconds), Target::None);
    figure("drain: downtime a Service, s", &of(3, |it| it.downtime), Target::AtMost(0.0));
    figure("calls a pod, with Events", &of(0, |it| it.calls), Target::None);
    ratio(
        "idle MiB: with no policy",
        &Samples(plain_memory),
        &of(0, |it| it.idle_memory),
        Target::AtLeast(0.9),
    );
    Ok(())
}

impl Shuttle<'_> {
    async fn all_ready(&self) -> Result<()> {
        for service in &self.services {
            self.runners.endpoints.wait_for(service, 1).await?;
        }
        Ok(())
    }

    async fn empty(&mut self, mover: Mover) -> Result<Run> {
        let (plane, node) = (&self.bench.plane, self.nodes[0]);
        let (client, mut contender, mut idle_memory) = (&plane.client, None, 0.0);
        if let Mover::Taint(side) = mover {
            let started = contender.insert(Contender::start(self.bench, side).await?);
            started.settle().await?;
            idle_memory = started.process().memory_mib("VmRSS")?;
        }
        let pods = client.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node}")).await?;
        let (departures, calls_before) =
            (Departures::watch(client).await?, calls(contender.as_ref()).await?);
        let (started, mut seconds, mut drain) = (Instant::now(), 0.0, None);
        match mover {
            Mover::Taint(_) => drop(client.set_taints(node, &["maintenance:NoExecute"]).await?),
            Mover::KubectlDrain => drain = Some(plane.start_kubectl(&["drain", node])?),
            Mover::OwnDrain => drain = Some(start_drain(self.bench, node)?),
        }
        for pod in &pods {
            seconds = (departures.wait_for(pod).await?.at - started).as_secs_f64().max(seconds);
        }
        let (endpoints, count) = (&self.runners.endpoints, f64::from(u32::try_from(pods.len())?));
        let running_anew = format!(
            "/api/v1/pods?fieldSelector=spec.nodeName={},status.phase=Running",
            self.nodes[1]
        );
        wait_until(&format!("all to run again, after {mover:?}"), async || {
            let all_ready = self.services.iter().all(|it| endpoints.of(it).ready == 1);
            Ok(all_ready && client.list(&running_anew).await?.len() == pods.len())
        })
        .await?;
        let left = format!("/api/v1/pods?fieldSelector=spec.nodeName={node}");
        wait_until("the node to be empty", async || Ok(client.list(&left).await?.is_empty()))
            .await?;
        if let (Mover::OwnDrain, Some(drain)) = (mover, &mut drain) {
            ensure!(drain.exit().await?.success(), "{}", drain.log());
        }
        let until_served = started.elapsed().as_secs_f64();
        if let Some(contender) = &contender {
            contender.settle().await?;
        }
        let downtime = self
            .services
            .iter()
            .map(|it| endpoints.of(it).downtime)
            .sum::<Duration>()
            .as_secs_f64()
            / count;
        let calls = (calls(contender.as_ref()).await? - calls_before) / count;
        if let Some(contender) = contender {
            contender.stop().await?;
        }
        drop(drain);
        plane.kubectl(&["uncordon", node])?;
        client.clear_taints(node).await?;
        self.nodes.reverse();
        self.all_ready().await?;
        Ok(Run { seconds, until_served, downtime, calls, idle_memory })
    }
}

/// All that taint-evictor has made, but for its watches and its Lease.
async fn calls(contender: Option<&Contender>) -> Result<f64> {
    let Some(controller) = contender.and_then(Contender::evictor) else {
        return Ok(0.0);
    };
    let metrics = controller.metrics().await?;
    let series = metrics.lines().filter(|it| {
        it.starts_with("taint_evictor_api_calls_total")
            && !it.contains("watch")
            && !it.contains("leases")
    });
    Ok(series.filter_map(|it| it.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}
