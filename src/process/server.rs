//! The HTTP server of the metrics port and of the webhook. No client can cost it more than a bounded
//! share of the memory and the file descriptors.
//!
//! A new connection to a full server closes the oldest. If it had to wait, idle clients could keep the
//! kubelet's probes out.

use std::{collections::VecDeque, io, net::SocketAddr, pin::pin, time::Duration};

use axum::{Extension, Router};
use axum_server::accept::Accept;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tower::Layer;

/// How long a request's head may take to arrive, which also ends an idle connection.
const IDLE: Duration = Duration::from_secs(20);
const MAX_HEAD_BYTES: usize = 32 << 10;
/// How long the requests in flight get at the end.
const DRAIN: Duration = Duration::from_secs(10);

/// The client's address, as an extension of each request.
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

/// Serves HTTP/1.1 until `stop`. `acceptor` does any TLS handshake.
///
/// A connection beyond `max_connections` takes the place of the oldest. Making it wait instead
/// would let idle clients keep the kubelet's probes out.
pub async fn serve<A>(
    listener: std::net::TcpListener,
    acceptor: A,
    routes: Router,
    max_connections: usize,
    stop: impl Future<Output = ()>,
) -> io::Result<()>
where
    A: Accept<TcpStream, (), Future: Send + 'static, Service: Send>,
    A::Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (listener, graceful, mut stop) =
        (TcpListener::from_std(listener)?, GracefulShutdown::new(), pin!(stop));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD_BYTES);
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let Ok((stream, peer)) = accepted else {
            // As when there is no file descriptor left.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|it| !it.is_finished());
        if connections.len() >= max_connections
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            // Waiting frees its socket, and lets the others be served in a flood of new ones.
            let _ = oldest.await;
        }
        let service = TowerToHyperService::new(Extension(Peer(peer)).layer(routes.clone()));
        let (handshake, http, watcher) =
            (acceptor.accept(stream, ()), http.clone(), graceful.watcher());
        connections.push_back(tokio::spawn(async move {
            if let Ok((stream, _)) = handshake.await {
                // A client that breaks off is no fault of the server's.
                let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
            }
        }));
    }
    drop(listener);
    let _ = timeout(DRAIN, graceful.shutdown()).await;
    Ok(())
}
