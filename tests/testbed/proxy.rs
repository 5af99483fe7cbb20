//! Stands between the controller and the real API server, to record calls and to cause faults.

use std::{
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use super::{
    client::Client,
    control_plane::{ControlPlane, write_kubeconfig},
    wait_for,
};

/// A call that reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    /// The method, the path and the query: `GET /api/v1/nodes/a?`.
    pub line: String,
    pub body: Value,
    /// The code of the real server's reply, once there is one.
    pub code: Option<u16>,
}

/// What to do to a call instead of passing it on.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Answer with this code, `Retry-After` and body.
    Reply(u16, Option<u32>, String),
    /// Break the connection.
    Cut,
    /// Pass it on, and break the connection in place of the reply.
    LoseReply,
    /// Pass it on, and break the connection half-way through the reply.
    Truncate,
    /// Keep the call until the [`Gate`] opens.
    HoldRequest(Gate),
    /// Pass it on after this long.
    Delay(Duration),
    /// Pass it on, and keep the reply until the [`Gate`] opens.
    HoldReply(Gate),
    /// Pass it on, and replace the first text of each pair with the second in the reply.
    Rewrite(Vec<(&'static str, &'static str)>),
}

/// Holds things up while it is shut.
#[derive(Clone, Debug)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn shut() -> Self {
        Self(watch::Sender::new(false))
    }

    pub fn set_open(&self, open: bool) {
        self.0.send_replace(open);
    }

    async fn pass(&self) {
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}

/// A plain HTTP server on loopback that forwards to the API server.
pub struct Proxy {
    address: String,
    shared: Arc<Shared>,
    _server: JoinSet<io::Result<()>>,
}

struct Shared {
    upstream: Client,
    seen: Mutex<Vec<Seen>>,
    /// A pattern, the fault for calls that match it, and how many more times.
    faults: Mutex<Vec<(String, Fault, usize)>>,
    node_events: Gate,
    pod_events: Gate,
}

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        // With no credentials of its own, the proxy passes on the caller's.
        let anonymous = write_kubeconfig(plane.dir(), &plane.cluster(), &json!({}))?;
        let shared = Arc::new(Shared {
            upstream: Client::from_kubeconfig(&anonymous).await?,
            seen: Mutex::default(),
            faults: Mutex::default(),
            node_events: Gate(watch::Sender::new(true)),
            pod_events: Gate(watch::Sender::new(true)),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let mut server = JoinSet::new();
        server.spawn(
            axum::serve(listener, Router::new().fallback(relay).with_state(shared.clone()))
                .into_future(),
        );
        Ok(Self { address, shared, _server: server })
    }

    /// The `cluster` of a kubeconfig that goes through the proxy.
    pub fn cluster(&self) -> Value {
        json!({"server": format!("http://{}", self.address)})
    }

    /// Applies `fault` to the next calls whose [`Seen::line`] holds each word of `pattern`.
    pub fn inject(&self, pattern: &str, times: usize, fault: Fault) {
        self.shared.faults.lock().unwrap().push((pattern.to_owned(), fault, times));
    }

    pub fn heal(&self) {
        self.shared.faults.lock().unwrap().clear();
    }

    /// While this is shut, the node watch stays open and delivers nothing.
    pub fn node_events(&self) -> &Gate {
        &self.shared.node_events
    }

    pub fn pod_events(&self) -> &Gate {
        &self.shared.pod_events
    }

    /// The calls so far whose [`Seen::line`] holds each word of `pattern`.
    pub fn calls(&self, pattern: &str) -> Vec<Seen> {
        let seen = self.shared.seen.lock().unwrap();
        seen.iter().filter(|call| matches(pattern, &call.line)).cloned().collect()
    }

    /// Waits until `count` such calls have arrived.
    pub async fn arrived(&self, pattern: &str, count: usize) -> Result<Vec<Seen>> {
        wait_for(pattern, async || Ok(Some(self.calls(pattern)).filter(|it| it.len() >= count)))
            .await
    }

    /// Waits until the real server has answered `count` such calls.
    pub async fn answered(&self, pattern: &str, count: usize) -> Result<Vec<Seen>> {
        wait_for(pattern, async || {
            let mut calls = self.calls(pattern);
            calls.retain(|call| call.code.is_some());
            Ok((calls.len() >= count).then_some(calls))
        })
        .await
    }
}

fn matches(pattern: &str, line: &str) -> bool {
    pattern.split_whitespace().all(|word| line.contains(word))
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    shared.relay(request).await.unwrap_or_else(|_| cut())
}

fn rewrite(bytes: &[u8], changes: &[(&str, &str)]) -> String {
    let text = String::from_utf8_lossy(bytes).into_owned();
    changes.iter().fold(text, |text, (from, to)| text.replace(from, to))
}

fn cut() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("cut"))])).into_response()
}

impl Shared {
    async fn relay(&self, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let body = to_bytes(body, usize::MAX).await?;
        let line = format!("{} {}", head.method, head.uri);
        let (index, fault) = self.record(&line, &body);
        match &fault {
            Some(Fault::Reply(code, retry_after, text)) => {
                let header = retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
                return Ok((StatusCode::from_u16(*code)?, header, text.clone()).into_response());
            }
            Some(Fault::Cut) => return Ok(cut()),
            Some(Fault::HoldRequest(gate)) => gate.pass().await,
            Some(Fault::Delay(span)) => tokio::time::sleep(*span).await,
            // The reply is then JSON, which can be rewritten as text.
            Some(Fault::Rewrite(_)) => drop(head.headers.remove(header::ACCEPT)),
            _ => {}
        }

        let reply = self.upstream.0.send(http::Request::from_parts(head, body.into())).await?;
        self.seen.lock().unwrap()[index].code = Some(reply.status().as_u16());
        let (mut head, body) = reply.into_parts();
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::TRANSFER_ENCODING);
        match fault {
            Some(Fault::LoseReply) => return Ok(cut()),
            Some(Fault::Truncate) => {
                let whole = body.collect().await?.to_bytes();
                head.headers.insert(header::CONTENT_LENGTH, whole.len().into());
                let half = stream::iter([Ok::<_, io::Error>(whole.slice(..whole.len() / 2))]);
                return Ok(Response::from_parts(head, Body::from_stream(half)));
            }
            Some(Fault::HoldReply(gate)) => gate.pass().await,
            Some(Fault::Rewrite(changes)) if line.contains("watch=true") => {
                let rewritten =
                    body.into_data_stream().map_ok(move |chunk| rewrite(&chunk, &changes));
                return Ok(Response::from_parts(head, Body::from_stream(rewritten)));
            }
            Some(Fault::Rewrite(changes)) => {
                let text = rewrite(&body.collect().await?.to_bytes(), &changes);

                return Ok(Response::from_parts(head, text.into()));
            }
            _ => {}
        }
        if !line.contains("watch=true") {
            return Ok(Response::from_parts(head, Body::new(body)));
        }
        let gate =
            if line.contains("/nodes") { &self.node_events } else { &self.pod_events }.clone();
        // The end of the stream is held back too: a frozen link does not close.
        let chunks = body.into_data_stream().map(Some).chain(stream::iter([None]));
        let gated = chunks.filter_map(move |chunk| {
            let gate = gate.clone();
            async move {
                gate.pass().await;
                chunk
            }
        });
        Ok(Response::from_parts(head, Body::from_stream(gated)))
    }

    fn record(&self, line: &str, body: &[u8]) -> (usize, Option<Fault>) {
        let mut seen = self.seen.lock().unwrap();
        seen.push(Seen {
            at: Instant::now(),
            line: line.to_owned(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            code: None,
        });
        let mut faults = self.faults.lock().unwrap();
        let armed =
            faults.iter_mut().find(|(pattern, _, times)| *times > 0 && matches(pattern, line));
        let fault = armed.map(|(_, fault, times)| {
            *times -= 1;
            fault.clone()
        });
        (seen.len() - 1, fault)
    }
}
