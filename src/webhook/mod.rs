//! `taint-evictor webhook`: writes the default tolerations into new pods. It calls no API server.

mod certificate;
pub mod flags;
mod review;

use std::time::Duration;

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use axum_server::tls_rustls::RustlsAcceptor;
use http_body_util::BodyExt;
use tokio::{sync::Semaphore, time::timeout};
use tracing::{info, warn};

use self::{
    certificate::{Certificate, CertificateError, CertificateFiles},
    review::BadReview,
};
use crate::{
    model::{Defaults, text::one_line},
    process::{
        listen::{ListenAddress, ListenError},
        server,
        shutdown::{Shutdown, SignalError},
    },
};

/// Together these bound the memory for bodies at 64 MiB.
const MAX_CONNECTIONS: usize = 256;
const SMALL_REVIEW_BYTES: usize = 128 << 10;
const MAX_REVIEW_BYTES: usize = 8 << 20;
static LARGE_REVIEWS: Semaphore = Semaphore::const_new(4);

/// The API server gives up on a webhook after 10 s unless told otherwise, so this waits no longer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why the webhook could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Signals(#[from] SignalError),
    #[error("a task crashed: {0}")]
    Crashed(#[from] tokio::task::JoinError),
}

/// Serves until it is asked to stop, and then finishes the reviews in flight.
pub async fn serve(
    listen: &ListenAddress,
    files: CertificateFiles,
    defaults: Defaults,
) -> Result<(), WebhookError> {
    let mut shutdown = Shutdown::listen()?;
    let certificate = Certificate::load(files).await?;
    let (listener, address) = listen.bind()?;
    let tls = RustlsAcceptor::new(certificate.config());
    info!(version = env!("CARGO_PKG_VERSION"), listen = %address, "starting");

    let routes = Router::new()
        .route("/mutate", post(mutate))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get("ok\n"))
        .with_state(defaults);
    let serving = server::serve(listener, tls, routes, MAX_CONNECTIONS, shutdown.requested());
    tokio::select! {
        served = serving => served.map_err(|cause| listen.error(cause))?,
        Err(crash) = tokio::spawn(certificate.keep_fresh()) => return Err(crash.into()),
    }
    info!("stopped");
    Ok(())
}

type ErrorReply = (StatusCode, String);

async fn mutate(State(defaults): State<Defaults>, body: Body) -> Response {
    let too_slow = (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time".to_owned());
    match timeout(PATIENCE, review(body, &defaults)).await.unwrap_or(Err(too_slow)) {
        Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
        Err((code, cause)) => {
            warn!(cause, "rejected a review");
            (code, cause).into_response()
        }
    }
}

async fn review(mut body: Body, defaults: &Defaults) -> Result<String, ErrorReply> {
    // The frames are copied, since each would keep a whole buffer of the connection's alive.
    let (mut bytes, mut permit) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
        let data = frame.into_data().unwrap_or_default();
        let to_come = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let least = to_come.saturating_add(bytes.len() + data.len());
        if least > MAX_REVIEW_BYTES {
            return Err(too_large(body));
        }
        if least > SMALL_REVIEW_BYTES && permit.is_none() {
            permit = LARGE_REVIEWS.acquire().await.ok();
        }
        bytes.reserve(least - bytes.len());
        bytes.extend_from_slice(&data);
    }
    review::answer(&bytes, defaults).map(|it| it.to_string()).map_err(|bad| {
        let too_large = matches!(bad, BadReview::TooManyTolerations);
        let code = if too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
        (code, one_line(&bad.to_string()))
    })
}

fn too_large(mut rest: Body) -> ErrorReply {
    // Closing on a client that is still sending would reset the connection before it reads the
    // reply.
    tokio::spawn(timeout(PATIENCE, async move { while let Some(Ok(_)) = rest.frame().await {} }));
    (StatusCode::PAYLOAD_TOO_LARGE, "the review is larger than 8 MiB".into())
}
