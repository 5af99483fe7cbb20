//! `taint-evictor status`, and what else tells an operator how far a node has got.

use std::fs;

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};
use testbed::{
    control_plane::{ADMIN, CONTROLLER},
    controller::{Controller, isolated},
    manifests::NAMESPACE,
    objects::{node_path, pod, tolerating, yaml},
    port_forward::PortForwarder,
    process::Process,
    snapshots::{Printed, printed, with},
    wait_for, wait_until,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
    task::spawn_blocking,
};

use crate::test_cluster::{EVICTED, HELD, NODE, PLANNED, TestCluster, UNREACHABLE, binary};

const LEADER: &str = "taint_evictor_leader";

/// The proxy and the kubelet's stand-in need this thread meanwhile.
async fn run(cluster: &TestCluster, user: &str, args: &str) -> Result<Printed> {
    let mut command = cluster.command_as(user, args)?;
    Ok(spawn_blocking(move || printed(&mut command)).await?)
}

async fn json_of(cluster: &TestCluster, args: &str) -> Result<Value> {
    let Printed { code, out, err } = run(cluster, ADMIN, &format!("{args} -o json")).await?;
    assert_eq!((code, &*err), (0, ""));
    Ok(serde_json::from_str(&out)?)
}

fn start_waiting(cluster: &TestCluster, flags: &str) -> Result<Process> {
    let mut command = cluster.command_as(ADMIN, &format!("status --node {NODE} --wait{flags}"))?;
    Process::start(
        &mut command,
        &cluster.plane.dir().join(format!("wait-{}.log", fastrand::u32(..))),
    )
}

async fn says(process: &mut Process, words: &str) -> Result<()> {
    wait_until(words, async || process.ensure_running().map(|()| process.log().contains(words)))
        .await
}

fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["pods"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

async fn status_line_from(source: &str, address: &str) -> Result<String> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(format!("{source}:0").parse()?)?;
    let (mut stream, mut reply) = (socket.connect(address.parse()?).await?, String::new());
    stream.write_all(b"GET /status HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n").await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply.lines().next().unwrap_or_default().to_owned())
}

/// With three pods left on the node.
async fn each_wait_ends_as_it_should(cluster: &TestCluster, at: &str) -> Result<()> {
    let late = run(cluster, ADMIN, &format!("status --wait --timeout 1s{at}")).await?;
    assert!(
        late.code == 3 && late.err.contains("timed out: 3 pods still there: default/xx"),
        "{}",
        late.err
    );
    for (flags, code, words) in [
        ("-n elsewhere", 0, "3 pods of other namespaces still to leave"),
        ("--node other", 0, "other has no NoExecute taint"),
        ("--node typo", 1, "there is no node \"typo\""),
        ("-l pool=b", 1, "no node matches"),
    ] {
        let Printed { code: got, err, .. } =
            run(cluster, ADMIN, &format!("status --wait {flags}{at}")).await?;
        assert!(got == code && err.contains(words), "{flags}: {got} {err}");
    }

    Ok(())
}

#[tokio::test]
async fn status_follows_a_maintenance_from_the_taint_until_the_last_pod_has_gone() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (client, long) = (&cluster.client, "x".repeat(63));
    let plain = cluster.pod(&long, 0).await?;
    cluster.pod("timed", 3600).await?;
    cluster.pod("web", 0).await?;
    client.add_budget("guard", "web").await?;
    client.add_pod("agent", NODE, &tolerating("", None)).await?;
    client.add_node("other").await?;
    client.patch(&node_path(NODE), &json!({"metadata": {"labels": {"pool": "a"}}})).await?;
    let policy =
        "{apiVersion: taint-evictor/v1, kind: Policy, rules: [{name: slow, pdbTimeout: 20m}]}";
    fs::write(cluster.plane.dir().join("rules.yaml"), policy)?;
    let flags = ["--policy=rules.yaml", "--on-restart=reset", "--event-renewal=2s"];
    let controller = cluster.start(&flags).await?;
    let at = format!(" --endpoint http://{}", controller.address);
    assert!(status_line_from("127.0.0.1", &controller.address).await?.contains("200"));
    assert!(status_line_from("127.0.0.6", &controller.address).await?.contains("403"));

    // A controller that has not seen the taint has nothing to remove, and that is not "done".
    cluster.proxy.node_events().set_open(false);
    cluster.taint(PLANNED).await?;
    let mut waiting = start_waiting(&cluster, &at)?;
    says(&mut waiting, "to catch up").await?;
    cluster.proxy.node_events().set_open(true);
    cluster.leaves(&plain, EVICTED).await?;
    controller.wait_for_metric(HELD, 1).await?;
    says(&mut waiting, "3 pods: 1 counting_down, 1 held, 1 terminating").await?;
    for (name, reason) in [("timed", "TaintEvictionScheduled"), ("web", "TaintEvictionHeld")] {
        wait_until(&format!("{reason} to be renewed"), async || {
            Ok(client.events_of(name).await?.iter().filter(|it| it["reason"] == reason).count() > 2)
        })
        .await?;
    }

    let report = json_of(&cluster, &format!("status -l pool=a{at}")).await?;
    let (web, timed) = (named(&report, "web"), named(&report, "timed"));
    let fields =
        ["namespace", "node", "taint", "state", "heldBy", "rule"].map(|it| web[it].as_str());
    assert_eq!(fields, ["default", NODE, PLANNED, "held", "guard", "slow"].map(Some));
    let [hold, countdown] = [web, timed].map(|it| it["secondsLeft"].as_u64().unwrap());
    assert!((1100..=1197).contains(&hold) && (3500..=3597).contains(&countdown), "{report}");
    assert!(named(&report, "agent").is_null() && report["settings"]["policy"] == policy);

    let forecast = json_of(&cluster, &format!("plan --like-controller{at}")).await?;
    let planned =
        [&named(&forecast, "web")["heldUntilSeconds"], &named(&forecast, "timed")["afterSeconds"]];
    for (planned, told) in planned.map(|it| it.as_u64().unwrap()).into_iter().zip([hold, countdown])
    {
        assert!(planned <= told && told - planned < 30, "{forecast}");
    }
    let assumed = run(&cluster, ADMIN, "plan").await?.out;
    assert!(
        assumed.contains("now to 10m") && assumed.contains("Assumed: --pdb-timeout=10m"),
        "{assumed}"
    );

    let table = run(&cluster, ADMIN, &format!("status --node {NODE},other{at}")).await?.out;
    let words: Vec<Vec<_>> = table.lines().map(|it| it.split_whitespace().collect()).collect();
    assert_eq!(
        words[1..3],
        [[NODE, "in_progress", "2", "1", "1", PLANNED], ["other", "untainted", "-", "-", "-", "-"]]
    );
    assert!(
        table.lines().all(|it| it.chars().count() <= 120) && table.contains("held by"),
        "{table}"
    );
    // With an endpoint, it needs no cluster.
    let wide = printed(
        isolated(binary(), cluster.plane.dir()).args(format!("status -o wide{at}").split(' ')),
    );
    assert!(wide.out.contains(&format!("default/{long}  {NODE}")), "{}{}", wide.out, wide.err);

    each_wait_ends_as_it_should(&cluster, &at).await?;

    client.force_delete("timed").await?;
    client.allow_disruptions("guard", 1).await?;
    assert!(
        cluster
            .event(NODE, "TaintEvictionStarted")
            .await?
            .contains("3 pods to leave and 1 to stay")
    );
    assert!(
        cluster
            .event(NODE, "TaintEvictionFinished")
            .await?
            .contains("done: 2 pods evicted and 0 deleted")
    );
    assert!(cluster.plane.kubectl(&["describe", "node", NODE])?.contains("Removals are done"));
    client.force_delete(&long).await?;
    says(&mut waiting, "1 pod: 1 terminating").await?;
    client.force_delete("web").await?;
    assert!(
        waiting.exit().await?.success() && waiting.log().contains(" done "),
        "{}",
        waiting.log()
    );
    Ok(())
}

#[tokio::test]
async fn a_pod_that_is_stuck_on_a_dead_node_is_named_with_a_command_that_frees_it() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let owner = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: u, controller: true}]}";
    cluster.client.run_pod(&with(pod("db-0", NODE, &tolerating("", Some(0))), owner)).await?;
    let down = yaml("{status: {conditions: [{type: Ready, status: Unknown}]}}");
    cluster.client.patch(&format!("{}/status", node_path(NODE)), &down).await?;
    let controller = cluster.start(&[]).await?;
    let _collector = cluster.plane.start_controllers("pod-garbage-collector-controller", &[])?;
    cluster.taint(UNREACHABLE).await?;
    controller.wait_for_metric("taint_evictor_stuck_terminating_pods", 1).await?;
    let out = run(&cluster, ADMIN, &format!("status --endpoint {}", controller.address)).await?.out;
    assert!(
        out.contains("dead node node: default/db-0. A StatefulSet")
            && out.contains("really is off"),
        "{out}"
    );
    let command = out.lines().last().unwrap().trim().strip_prefix("kubectl ").unwrap();
    cluster.plane.kubectl(&command.split(' ').collect::<Vec<_>>())?;
    controller.wait_for_metric("taint_evictor_stuck_terminating_pods", 0).await
}

/// A process that plays the controller's pod of this name.
async fn replica(
    cluster: &TestCluster,
    kubelet: &PortForwarder,
    name: &str,
    mode: &str,
) -> Result<Controller> {
    let rendered = cluster
        .client
        .get("/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor")
        .await?;
    let changes = format!(
        "apiVersion: v1, kind: Pod, metadata: {{namespace: {NAMESPACE}, name: {name}}}, spec: {{nodeName: home}}"
    );
    let mut manifest = with(rendered["spec"]["template"].clone(), &changes);
    manifest["spec"]["containers"][0]["args"] = json!(["run", mode]);
    cluster.client.create(&manifest).await?;
    let kubeconfig = cluster.plane.service_account_kubeconfig(&cluster.plane.cluster()).await?;
    let brief = ["--leader-elect-lease-duration=7s", "--leader-elect-renew-deadline=6s"];
    let flags = [&["--leader-elect", "--pod-name", name, mode], &brief[..]].concat();
    let controller = cluster.launch_with(&kubeconfig, &flags).await?;
    kubelet.route(name, &controller.address)?;
    Ok(controller)
}

#[tokio::test]
async fn status_reaches_the_leader_by_port_forward_outlasts_a_hand_over_and_says_what_is_missing()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let fails = async |user, args, words: &str| -> Result<()> {
        let Printed { code, err, .. } = run(&cluster, user, args).await?;
        assert!(code == 1 && err.contains(words), "{args}: {code} {err}");
        Ok(())
    };
    fails(ADMIN, "status --wait", "no controller was found").await?;
    cluster.plane.apply_manifests(&[])?;
    fails(ADMIN, "status", "has no leader, so no pod is being removed: nobody holds").await?;
    fails(CONTROLLER, "status", "cannot get leases: RBAC does not allow it").await?;
    let kubelet = PortForwarder::start(&cluster.client, "home").await?;
    let shadow = replica(&cluster, &kubelet, "shadow", "--mode=shadow").await?;
    fails(ADMIN, "status", "taint-evictor/shadow runs in shadow mode").await?;
    let direct = format!("status --endpoint {}", shadow.address);
    fails(ADMIN, &direct, "runs in shadow mode").await?;

    cluster.plane.kubectl(&["-n", NAMESPACE, "delete", "pod", "shadow", "--force"])?;
    let first = replica(&cluster, &kubelet, "first", "--mode=evict").await?;
    first.wait_for_metric(LEADER, 1).await?;
    let mut second = replica(&cluster, &kubelet, "second", "--mode=evict").await?.ready().await?;
    let grant = |args: &str| {
        cluster
            .plane
            .kubectl(&format!("-n {NAMESPACE} create {args}").split(' ').collect::<Vec<_>>())
    };
    grant("role look --verb=get --resource=leases")?;
    grant(&format!("rolebinding look --role=look --user={CONTROLLER}"))?;
    wait_until("the right to the Lease", async || {
        Ok(run(&cluster, CONTROLLER, "status")
            .await?
            .err
            .contains("you may not port-forward to the leader, taint-evictor/first"))
    })
    .await?;
    grant("role forward --verb=get,create --resource=pods/portforward")?;
    grant(&format!("rolebinding forward --role=forward --user={CONTROLLER}"))?;
    let out = wait_for("the right to port-forward", async || {
        Ok(Some(run(&cluster, CONTROLLER, "status").await?).filter(|it| it.code == 0))
    });
    assert!(out.await?.out.starts_with("No node has a NoExecute taint"));

    let held = cluster.pod("web", 0).await?;
    cluster.client.add_budget("guard", "web").await?;
    cluster.taint(PLANNED).await?;
    let mut waiting = start_waiting(&cluster, "")?;
    says(&mut waiting, "1 held").await?;
    first.process.signal(Signal::KILL)?;
    says(&mut waiting, "connection refused inside the pod").await?;
    // A Lease that the controller makes anew can be found too.
    cluster.plane.kubectl(&["-n", NAMESPACE, "delete", "lease", "taint-evictor"])?;
    second.wait_for_metric(LEADER, 1).await?;
    assert!(
        cluster
            .plane
            .kubectl(&["get", "leases", "-A", "-l", "app.kubernetes.io/name=taint-evictor"])?
            .contains("second_")
    );
    let plan = run(&cluster, ADMIN, "plan --like-controller").await?;
    assert!(
        plan.out.contains("Like taint-evictor/second, with its running countdowns"),
        "{}{}",
        plan.out,
        plan.err
    );
    cluster.client.allow_disruptions("guard", 1).await?;
    cluster.leaves(&held, EVICTED).await?;
    waiting.ensure_running()?;
    cluster.client.force_delete("web").await?;
    assert!(waiting.exit().await?.success(), "{}", waiting.log());

    second.stop().await?;
    let late = run(&cluster, ADMIN, "status --wait --timeout 0s").await?;
    assert!(
        late.code == 3 && late.err.contains("timed out: the controller has no leader"),
        "{}",
        late.err
    );
    Ok(())
}
