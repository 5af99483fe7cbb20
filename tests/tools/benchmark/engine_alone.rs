//! The engine with no API server: how its time and its memory grow with the countdowns.

use std::{
    env,
    num::NonZeroUsize,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use taint_evictor::benchmark::{
    Answer, Call, Controls, Defaults, Effect, Engine, Input, Labels, Moment, Node, Now, OnRestart,
    Outcome, Pod, PodEvent, PodList, Reply, ResourceVersion, Role, Settings, Taint, Timestamp,
    Toleration, WatchKind,
};
use testbed::process::{self, memory_mib};

use crate::{
    Bench,
    report::{Samples, Target, heading, ratio},
};

const PODS_PER_NODE: u32 = 30;
/// Deadlines are spread over this many seconds.
const SPAN: u32 = 3600;

const FIGURES: [&str; 4] =
    ["starting a countdown, ns", "a pod event, ns", "a removal, ns", "memory a pod, bytes"];

pub fn run(bench: &Bench) -> Result<()> {
    let sizes = [150_000, 1_500_000].map(|pods| bench.scaled(pods));
    heading(&format!("The engine alone: {} countdowns against {}", sizes[1], sizes[0]));
    let mut results: [Vec<[f64; 4]>; 2] = Default::default();
    for _ in 0..bench.repeats {
        for (pods, results) in sizes.iter().zip(&mut results) {
            let mut child = Command::new(env::current_exe()?);
            let printed = process::run(child.arg(format!("--engine-with={pods}")))?;
            results.push(serde_json::from_slice(&printed)?);
        }
    }
    for (index, name) in FIGURES.iter().enumerate() {
        let [few, many] = results.each_ref().map(|it| Samples::of(it, |figures| figures[index]));
        ratio(name, &many, &few, Target::AtMost(2.0));
    }
    Ok(())
}

/// Prints [`FIGURES`] as JSON.
pub fn measure(pods: u32) -> Result<()> {
    let resident = || memory_mib(std::process::id(), "VmRSS");
    let nanos_each = |since: Instant| since.elapsed().as_secs_f64() * 1e9 / f64::from(pods);
    let (mut engine, empty) = (Engine::new(settings(), 1), resident()?);
    let started = Instant::now();
    let nodes = (0..pods / PODS_PER_NODE).map(node).collect();
    engine.handle(Input::NodesListed { nodes, after_outage: false }, at(0));
    turn(&mut engine, at(0))?;
    let starting = nanos_each(started);
    ensure!(engine.status(at(0).moment).counting_down == pods as usize, "countdowns are missing");
    let bytes = (resident()? - empty) * 1024.0 * 1024.0 / f64::from(pods);

    let (mut rng, started) = (fastrand::Rng::with_seed(1), Instant::now());
    for version in 2..u64::from(pods) + 2 {
        let changed = Pod { version: ResourceVersion(version), ..pod(rng.u32(..pods)) };
        engine.handle(Input::Pod(PodEvent::Changed(changed)), at(0));
    }
    let event = nanos_each(started);

    let started = Instant::now();
    for second in 1..=SPAN + 1 {
        turn(&mut engine, at(second))?;
    }
    ensure!(engine.status(at(SPAN + 1).moment).pods() == 0, "pods are left");
    println!("{}", serde_json::json!([starting, event, nanos_each(started), bytes]));
    Ok(())
}

/// Answers every call that the engine has at this time.
fn turn(engine: &mut Engine, now: Now) -> Result<()> {
    engine.handle(Input::Connected(WatchKind::Nodes), now);
    engine.handle(Input::Connected(WatchKind::Pods), now);
    engine.advance(now.moment);
    engine.set_role(Role::Leader, now.moment);
    while let Some(call) = engine.poll_call(now) {
        let reply = match call {
            Call::ListPods(call) => {
                let first = call.node.parse::<u32>()? * PODS_PER_NODE;
                let pods = (first..first + PODS_PER_NODE).map(pod).collect();
                Reply::ListPods(call, Ok(PodList { version: ResourceVersion(1), pods }))
            }
            Call::ReadNode(call) => {
                let read = node(call.node.parse()?);
                Reply::ReadNode(call, Ok(Some(read)))
            }
            Call::Pod(call) => Reply::Pod(call, Outcome::Evicted),
            Call::Replacement(call) => Reply::Replacement(call, Answer::Found(Vec::new())),
            Call::ReadNamespace(_) | Call::Abandon(_) => {
                unreachable!("no policy, and no slow call")
            }
        };
        engine.finish(reply, now);
        while engine.poll_notice().is_some() {}
    }
    Ok(())
}

fn at(second: u32) -> Now {
    let span = Duration::from_secs(second.into());
    Now { moment: Moment::START + span, wall: Timestamp::UNIX_EPOCH + span }
}

fn node(index: u32) -> Node {
    Node {
        name: format!("{index:012}").into(),
        uid: format!("{index:036}").into(),
        version: ResourceVersion(1),
        taints: vec![Taint::new("k", "", Effect::NoExecute)],
        no_schedule: Vec::new(),
        taints_written: None,
        hold: None,
        labels: Labels::default(),
    }
}

fn pod(index: u32) -> Pod {
    let toleration = Toleration::of_key("", Effect::NoExecute, Some((1 + index % SPAN).into()));
    Pod {
        namespace: "default".into(),
        name: format!("{index:026}"),
        // Scattered, as real ones are.
        uid: format!("{:08x}{index:028}", index.wrapping_mul(0x9e37_79b9)).into(),
        version: ResourceVersion(1),
        node: format!("{:012}", index / PODS_PER_NODE).into(),
        tolerations: [toleration].into(),
        tolerating_since: None,
        terminating: false,
        finished: false,
        evicted: false,
        exemption: None,
        built_in_removal: None,
        pdb_inputs: None,
        pdb_digest: 0,
        labels: None,
        workload: None,
        grace_seconds: 30,
        has_volume_claim: false,
        opt_out: None,
        ready: true,
        replica_set: None,
        detachment: None,
        replace_timed_out: None,
    }
}

fn settings() -> Settings {
    Settings {
        defaults: Defaults::STOCK,
        on_restart: OnRestart::Reset,
        recovery_grace: Duration::ZERO,
        pdb_timeout: None,
        max_concurrent_removals: NonZeroUsize::MIN,
        controls: Controls::default(),
    }
}
