//! The HTTP client, with its credentials and its pool of connections.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use kube::{Client, Config};
use tracing::{debug, warn};

use super::{
    error::one_line_with_causes,
    kubeconfig::{ConfigError, Target},
};
use crate::model::text;

/// Renewing runs any credential plugin again, so it is not done for each failed call.
const RENEWAL_GAP: Duration = Duration::from_secs(5);

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

/// Why no client could be made.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot set up the credentials for {server}: {cause}")]
    Credentials { server: String, cause: String },
}

/// A client that can be replaced when its credentials or its connections have gone bad.
#[derive(Clone)]
pub struct Connection {
    config: Arc<Config>,
    current: Arc<Mutex<Current>>,
}

struct Current {
    client: Client,
    renewed: Option<Instant>,
}

impl Connection {
    /// Loads the configuration and the credentials. The server is not contacted yet.
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        let mut config = target.load().await?;
        // The client's own retries would hide a budget's 429 for minutes.
        config.default_retry = false;
        let agent = http::HeaderValue::from_static(USER_AGENT);
        config.headers.push((http::header::USER_AGENT, agent));
        let client = build(config.clone()).await?;
        Ok(Self {
            config: Arc::new(config),
            current: Arc::new(Mutex::new(Current { client, renewed: None })),
        })
    }

    /// The API server's address.
    pub fn server(&self) -> String {
        self.config.cluster_url.to_string()
    }

    pub(in crate::k8s) fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub(super) fn client(&self) -> Client {
        self.current().client.clone()
    }

    /// Starts to replace the client, unless that was done a moment ago.
    pub(in crate::k8s) fn renew(&self) {
        {
            let renewed = &mut self.current().renewed;
            if renewed.is_some_and(|at| at.elapsed() < RENEWAL_GAP) {
                return;
            }
            *renewed = Some(Instant::now());
        }
        let this = self.clone();
        tokio::spawn(async move {
            match build(Config::clone(&this.config)).await {
                Ok(client) => {
                    this.current().client = client;
                    debug!("renewed the credentials and the connections");
                }
                Err(error) => warn!(cause = error.to_string(), "cannot renew the credentials"),
            }
        });
    }

    fn current(&self) -> std::sync::MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Builds a client on a thread that may block, since a credential plugin is a program to wait for.
async fn build(mut config: Config) -> Result<Client, ConnectError> {
    let server = config.cluster_url.to_string();
    let built = tokio::task::spawn_blocking(move || {
        trim_token_file(&mut config);
        let plugin = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone());
        Client::try_from(config).map_err(|error| match (error, plugin) {
            (kube::Error::Auth(kube::client::AuthError::AuthExecRun { cmd, out }), _) => {
                // Not its standard output, which may hold a token.
                let said = String::from_utf8_lossy(&out.stderr);
                format!("the plugin {cmd:?} failed ({}) {}", out.status, said.trim())
            }
            (kube::Error::Auth(cause), Some(plugin)) => format!("plugin {plugin:?}: {cause}"),
            // The TLS library checks the certificate along with the key, and `kube` blames the key.
            (other, _) if format!("{other:?}").contains("UnsupportedCertVersion") => {
                "a certificate is of X.509 version 1; issue one of version 3".to_owned()
            }
            (other, _) => one_line_with_causes(&other),
        })
    });
    let result = built.await.unwrap_or_else(|panic| Err(panic.to_string()));
    result.map_err(|cause| ConnectError::Credentials { server, cause })
}

/// `kube` takes only a bare token, so a file with more, even a final newline, is read here instead.
fn trim_token_file(config: &mut Config) {
    let auth = &mut config.auth_info;
    let file = auth.token_file.as_ref().filter(|_| auth.token.is_none());
    if let Some(Ok(bytes)) = file.map(std::fs::read) {
        let decoded = text::decode(&bytes);
        if decoded.trim().as_bytes() != bytes {
            auth.token = Some(decoded.trim().into());
        }
    }
}
