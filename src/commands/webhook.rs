//! `taint-evictor webhook`: writes the default tolerations into new pods. It calls no API server.

use std::{io, time::Duration};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use axum_server::Handle;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::{
    domain::rules::Defaults,
    k8s::admission,
    process::{
        certificate::{Certificate, CertificateError, CertificateFiles},
        listen::{ListenAddress, ListenError},
        shutdown::{Shutdown, SignalError},
        text::one_line,
    },
};

const MAX_REVIEW_BYTES: usize = 8 << 20;

/// The API server gives up on a webhook after 10 s unless told otherwise, so this waits no longer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why the webhook could not start.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Signals(#[from] SignalError),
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
    let failed = |cause: io::Error| listen.error(cause);
    let server = axum_server::from_tcp_rustls(listener, certificate.config()).map_err(failed)?;
    info!(version = env!("CARGO_PKG_VERSION"), listen = %address, "starting");

    let routes = Router::new()
        .route("/mutate", post(mutate))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get("ok\n"))
        .with_state(defaults);
    let handle = Handle::new();
    let serving = server.handle(handle.clone()).serve(routes.into_make_service());
    tokio::spawn(certificate.keep_fresh());
    tokio::spawn(async move {
        shutdown.requested().await;
        handle.graceful_shutdown(Some(PATIENCE));
    });
    serving.await.map_err(failed)?;
    info!("stopped");
    Ok(())
}

async fn mutate(State(defaults): State<Defaults>, body: Body) -> Response {
    let answer = read(body).await.and_then(|bytes| {
        admission::answer(&bytes, &defaults)
            .map_err(|bad| (StatusCode::BAD_REQUEST, one_line(&bad.to_string())))
    });
    match answer {
        Ok(review) => {
            ([(header::CONTENT_TYPE, "application/json")], review.to_string()).into_response()
        }
        Err((code, cause)) => {
            warn!(cause, "rejected a review");
            (code, cause).into_response()
        }
    }
}

async fn read(mut body: Body) -> Result<bytes::Bytes, (StatusCode, String)> {
    if body.size_hint().lower() <= MAX_REVIEW_BYTES as u64 {
        match timeout(PATIENCE, Limited::new(&mut body, MAX_REVIEW_BYTES).collect()).await {
            Ok(Ok(whole)) => return Ok(whole.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(error)) => return Err((StatusCode::BAD_REQUEST, error.to_string())),
            Err(_) => {
                return Err((
                    StatusCode::REQUEST_TIMEOUT,
                    "the review did not arrive in time".into(),
                ));
            }
        }
    }
    // Closing on a client that is still sending would reset the connection before it reads the
    // reply.
    tokio::spawn(timeout(PATIENCE, async move { while let Some(Ok(_)) = body.frame().await {} }));
    Err((StatusCode::PAYLOAD_TOO_LARGE, "the review is larger than 8 MiB".into()))
}
