//! Stands in for a kubelet's port-forwarding, behind the real API server.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use axum_server::{
    accept::Accept,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use futures::{SinkExt, StreamExt};
use http::{HeaderValue, Request, Response, header::SEC_WEBSOCKET_PROTOCOL};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_tungstenite::{accept_hdr_async, tungstenite::Message};

use super::{client::Client, objects::node_path};

/// The first byte of each message.
const DATA: u8 = 0;
const ERROR: u8 = 1;

/// For each pod's name, the address of the process that plays it.
type Processes = Arc<Mutex<HashMap<String, SocketAddr>>>;

pub struct PortForwarder {
    processes: Processes,
    _server: JoinSet<()>,
}

impl PortForwarder {
    /// Makes a node whose kubelet this is.
    pub async fn start(client: &Client, node: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
        });
        client.add_node(node).await?;
        client.patch(&format!("{}/status", node_path(node)), &json!({"status": status})).await?;

        let identity = rcgen::generate_simple_self_signed(["kubelet".to_owned()])?;
        let (chain, key) =
            (vec![identity.cert.der().to_vec()], identity.signing_key.serialize_der());
        let tls = RustlsAcceptor::new(RustlsConfig::from_der(chain, key).await?);
        let (processes, mut server) = (Processes::default(), JoinSet::new());
        let known = processes.clone();
        server.spawn(async move {
            let mut sessions = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                sessions.spawn(forward(stream, tls.clone(), known.clone()));
            }
        });
        Ok(Self { processes, _server: server })
    }

    /// Any port of this pod leads to `address`.
    pub fn route(&self, pod: &str, address: &str) -> Result<()> {
        self.processes.lock().unwrap().insert(pod.to_owned(), address.parse()?);
        Ok(())
    }
}

async fn forward(stream: TcpStream, tls: RustlsAcceptor, processes: Processes) -> Result<()> {
    let mut uri = String::new();
    let mut socket = accept_hdr_async(
        tls.accept(stream, ()).await?.0,
        |request: &Request<()>, mut reply: Response<()>| {
            uri = request.uri().to_string();
            reply
                .headers_mut()
                .insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("v4.channel.k8s.io"));
            Ok(reply)
        },
    )
    .await?;
    let (path, port) = uri.split_once("?port=").context("no port")?;
    let send = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA, ERROR] {
        socket.send(send(channel, &port.parse::<u16>()?.to_le_bytes())).await?;
    }
    let address = processes.lock().unwrap().get(path.rsplit('/').next().unwrap_or(path)).copied();
    let Ok(mut pod) = TcpStream::connect(address.context("no such pod")?).await else {
        socket.send(send(ERROR, b"connection refused inside the pod")).await?;
        return Ok(socket.close(None).await?);
    };
    let mut buffer = vec![0; 32 << 10];
    loop {
        tokio::select! {
            message = socket.next() => {
                let bytes = message.context("closed")??.into_data();
                pod.write_all(bytes.get(1..).unwrap_or_default()).await?;
            }
            read = pod.read(&mut buffer) => match read? {
                0 => return Ok(socket.close(None).await?),
                length => socket.send(send(DATA, &buffer[..length])).await?,
            },
        }
    }
}
