//! A relay on loopback that puts the API server a round trip away.

use std::{io, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// The same `cluster` of a kubeconfig, further off. The relay lasts as long as the process.
pub async fn away(mut cluster: Value, round_trip: Duration) -> Result<Value> {
    let server = cluster["server"].as_str().context("no server")?.replace("https://", "");
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    cluster["server"] = format!("https://{}", listener.local_addr()?).into();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server.clone(), round_trip / 2));
        }
    });
    Ok(cluster)
}

async fn relay(client: TcpStream, server: String, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());
    tokio::try_join!(carry(from_client, to_server, delay), carry(from_server, to_client, delay))
        .map(drop)
}

/// Delays the bytes without limiting their rate.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut under_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from.read(&mut buffer).await? {
            let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
