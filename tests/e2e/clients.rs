//! Clients that misbehave, and a log that nobody reads, cannot stop the controller or the webhook.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
    time::Instant,
};

use anyhow::Result;
use futures::future::try_join_all;
use http::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit, setrlimit};
use serde_json::json;
use testbed::{
    client::Client, control_plane::CONTROLLER, departures::Departures, process::Process, secs,
    wait_until,
};

use crate::{
    test_cluster::{EVICTED, NODE, PLANNED, TestCluster, seat},
    webhook,
};

/// Opens so many connections, and sends `bytes` on each for as long as they are taken.
fn connect(address: &str, count: usize, bytes: &[u8]) -> Result<Vec<TcpStream>> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let open = |_| {
        let mut stream = TcpStream::connect(address)?;
        stream.set_write_timeout(Some(secs(0.05)))?;
        let _ = stream.write_all(bytes);
        Ok(stream)
    };
    (0..count).map(open).collect()
}

fn assert_closed_by(mut stream: TcpStream, deadline: Instant) -> Result<()> {
    stream
        .set_read_timeout(Some(deadline.saturating_duration_since(Instant::now()) + secs(0.1)))?;
    let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert_ne!(end, Err(std::io::ErrorKind::WouldBlock), "the connection is still open");
    Ok(())
}

#[tokio::test]
async fn a_flood_on_the_metrics_port_costs_neither_memory_nor_the_file_descriptors() -> Result<()> {
    let mut cluster = TestCluster::new().await?;
    let pod = cluster.pod("p", 0).await?;
    let controller = cluster.start_direct(&[]).await?;
    let files = Rlimit { current: Some(1024), maximum: Some(1024) };
    prlimit(Pid::from_raw(controller.process.id().try_into()?), Resource::Nofile, files)?;
    let before = controller.process.memory_mib("VmHWM")?;

    let endless_head = format!("GET /metrics HTTP/1.1\r\nPadding: {}", "x".repeat(380_000));
    let _unfinished = connect(&controller.address, 1500, endless_head.as_bytes())?;
    let (mut idle, opened) = (connect(&controller.address, 1100, b"")?, Instant::now());
    assert!(Client::plain(&controller.address)?.is_ok("/healthz").await);
    cluster.plane.restart_api_server().await?;
    cluster.departures = Departures::watch(&cluster.client).await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&pod, EVICTED).await?;
    assert!(controller.process.memory_mib("VmHWM")? < before + 20.0);
    assert_closed_by(idle.pop().unwrap(), opened + secs(35.0))
}

#[tokio::test]
async fn huge_and_unfinished_reviews_leave_the_webhook_under_its_memory_limit() -> Result<()> {
    let (_seat, dir) = (seat().await?, tempfile::tempdir()?);
    let trusted = webhook::issue(dir.path(), "ca.crt")?;
    let server = webhook::start(dir.path(), &[]).await?;
    let client = webhook::client_trusting(&trusted, &server).await?;
    let (mut idle, opened) = (connect(&server.address, 1, b"")?, Instant::now());
    let post = async |tolerations: usize| {
        let object = json!({"spec": {"tolerations": vec![json!({"key": "k"}); tolerations]}});
        let review = json!({"request": {"uid": "u", "operation": "CREATE", "object": object}});
        anyhow::Ok(client.send(Method::POST, "/mutate", "application/json", &review).await?.0)
    };
    assert_eq!(post(690_000).await?, 413);

    // Each claims a byte more than it sends.
    fs::write(dir.path().join("body"), vec![b' '; 8_000_000])?;
    let flags = "--silent --noproxy * --cacert ca.crt --header Content-Length:8000001 --header Expect: --data-binary @body";
    let send = |_| {
        let mut curl = Command::new("curl");
        curl.current_dir(&dir)
            .args(flags.split(' '))
            .arg(format!("https://{}/mutate", server.address));
        Process::start(&mut curl, &dir.path().join("curl.log"))
    };
    let mut unfinished = (0..40).map(send).collect::<Result<Vec<_>>>()?;
    tokio::time::sleep(secs(3.0)).await;
    assert_eq!(post(3).await?, 200);
    try_join_all(unfinished.iter_mut().map(Process::exit)).await?;
    server.logged("did not arrive in time").await?;
    assert!(server.process.memory_mib("VmHWM")? < 128.0);
    assert_closed_by(idle.remove(0), opened + secs(35.0))
}

#[tokio::test]
async fn with_a_log_that_nobody_reads_evictions_go_on_and_dropped_lines_are_counted() -> Result<()>
{
    let cluster = TestCluster::new().await?;
    let names: Vec<_> = (0..300).map(|n| format!("p{n}")).collect();
    for batch in names.chunks(30) {
        try_join_all(batch.iter().map(|name| cluster.pod(name, 600))).await?;
    }
    let (reader, writer) = std::io::pipe()?;
    let mut command = cluster.command();
    command
        .args(["--listen=127.0.0.1:0", "--kubeconfig"])
        .arg(cluster.plane.kubeconfig(CONTROLLER)?);
    let mut process = Process::start_with_own_output(command.stderr(writer), cluster.plane.dir())?;
    let (mut reader, mut first_line) = (BufReader::new(reader), String::new());
    reader.read_line(&mut first_line)?;
    let admin = Client::plain(first_line.split("listen=").nth(1).unwrap().trim())?;

    // Each round begins and cancels every countdown.
    wait_until("lines to be dropped", async || {
        cluster.taint(PLANNED).await?;
        tokio::time::sleep(secs(0.3)).await;
        cluster.client.clear_taints(NODE).await?;
        Ok(!admin
            .fetch("/metrics")
            .await?
            .1
            .contains("\ntaint_evictor_log_lines_dropped_total 0\n"))
    })
    .await?;
    assert!(admin.fetch("/metrics").await?.1.contains("\ntaint_evictor_log_lines_dropped_total "));
    let pod = cluster.pod("due", 0).await?;
    cluster.taint(PLANNED).await?;
    cluster.leaves(&pod, EVICTED).await?;
    assert!(admin.is_ok("/healthz").await);
    process.signal(Signal::TERM)?;
    assert!(process.exit().await?.success());
    Ok(())
}
