//! One HTTP request to the controller, over any kind of connection.

use std::{error::Error, fmt, io, str::FromStr, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode, Uri, header::HOST, uri::Authority};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
    time::timeout,
};

use crate::k8s::one_line_with_causes;

/// For the head of the reply, and for each part of its body. A frozen leader is given up in time
/// to find the next.
const PATIENCE: Duration = Duration::from_secs(10);

/// A reply, or why there is none.
pub type HttpReply = Result<(StatusCode, Vec<u8>), String>;

/// The address of a controller's `--listen`.
#[derive(Clone, Debug)]
pub struct Endpoint(Authority);

impl Endpoint {
    pub(super) fn address(&self) -> String {
        format!("{}:{}", self.0.host(), self.0.port_u16().unwrap_or(80))
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Uri| {
            matches!(url.scheme_str(), None | Some("http"))
                && matches!(url.path(), "" | "/" | "/status")
        };
        let url = text.trim().parse().ok().filter(is_plain);
        let authority = url.and_then(|it| it.into_parts().authority);
        let authority = authority.filter(|it| !it.host().is_empty());
        authority.map(Self).ok_or("expected a URL like http://127.0.0.1:8080")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.address())
    }
}

pub async fn get<S>(connecting: impl Future<Output = io::Result<S>>, path: &str) -> HttpReply
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let exchange = async {
        let stream = TokioIo::new(timeout(PATIENCE, connecting).await??);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        // The connection ends with this.
        let mut task = JoinSet::new();
        task.spawn(connection);
        let request = Request::get(path).header(HOST, "localhost").body(Empty::<Bytes>::new())?;
        let mut reply = timeout(PATIENCE, sender.send_request(request)).await??;
        let mut body = Vec::new();
        while let Some(frame) = timeout(PATIENCE, reply.frame()).await? {
            body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        Ok::<_, Box<dyn Error>>((reply.status(), body))
    };
    exchange.await.map_err(|error| {
        if error.is::<tokio::time::error::Elapsed>() {
            format!("no reply in {PATIENCE:?}")
        } else {
            one_line_with_causes(&*error)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_may_be_written_in_any_of_the_usual_ways() {
        for text in
            ["http://localhost:80", "localhost:80", "http://localhost/", " http://localhost/status"]
        {
            assert_eq!(text.parse::<Endpoint>().unwrap().address(), "localhost:80", "{text}");
        }
        assert_eq!("http://[::1]:9".parse::<Endpoint>().unwrap().address(), "[::1]:9");
        for text in ["", "https://localhost", "http://localhost/metrics", "/status", ":80", "a b"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
