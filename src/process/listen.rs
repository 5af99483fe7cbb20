//! The address that a server listens on.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs},
    str::FromStr,
};

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug)]
pub struct ListenAddress {
    written: String,
    /// The first of these that can be bound is used.
    candidates: Vec<SocketAddr>,
}

/// The address cannot be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; choose another address with --listen")]
pub struct ListenError {
    address: ListenAddress,
    cause: io::Error,
}

impl ListenAddress {
    /// A listener that is ready for an async server, and the address that it got.
    pub fn bind(&self) -> Result<(TcpListener, SocketAddr), ListenError> {
        let bound = TcpListener::bind(&*self.candidates).and_then(|listener| {
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            Ok((listener, address))
        });
        bound.map_err(|cause| self.error(cause))
    }

    pub fn error(&self, cause: io::Error) -> ListenError {
        let address = self.clone();
        ListenError { address, cause }
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let candidates = match text.strip_prefix(':').map(str::parse::<u16>) {
            // Both families where the host has IPv6, and IPv4 alone where it has not.
            Some(Ok(port)) => {
                vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
            }
            _ => text
                .to_socket_addrs()
                .map_err(|cause| format!("{cause}; write it like 127.0.0.1:8080 or :8080"))?
                .collect(),
        };
        let written = text.to_owned();
        Ok(Self { written, candidates })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}
