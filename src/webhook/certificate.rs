//! The serving certificate, which is loaded again when its files change.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum_server::tls_rustls::RustlsConfig;
use tracing::{info, warn};

use crate::{model::text, process::logging::LogLimiter};

/// The files are polled, because a Secret's volume is swapped by way of a symbolic link.
const POLL: Duration = Duration::from_secs(1);

/// Where the certificate chain and its key are, both in PEM.
#[derive(Clone, Debug)]
pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The files cannot be served with.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error(
        "{} and {} are not a PEM certificate and its key: {}",
        .0.certificate.display(), .0.key.display(), .1
    )]
    Unusable(CertificateFiles, std::io::Error),
}

/// The certificate in use.
pub struct Certificate {
    files: CertificateFiles,
    pem: (String, String),
    config: RustlsConfig,
}

impl Certificate {
    pub async fn load(files: CertificateFiles) -> Result<Self, CertificateError> {
        let pem = files.read().await?;
        Self::from_pem(files, pem).await
    }

    async fn from_pem(
        files: CertificateFiles,
        pem: (String, String),
    ) -> Result<Self, CertificateError> {
        match RustlsConfig::from_pem(pem.0.clone().into(), pem.1.clone().into()).await {
            Ok(config) => {
                let mut inner = Arc::unwrap_or_clone(config.get_inner());
                inner.alpn_protocols = vec![b"http/1.1".to_vec()];
                Ok(Self { files, pem, config: RustlsConfig::from_config(Arc::new(inner)) })
            }
            Err(cause) => Err(CertificateError::Unusable(files, cause)),
        }
    }

    /// The TLS settings, which follow [`Self::keep_fresh`].
    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    /// Reloads for ever. Files that are half rotated or broken leave the last good pair in use.
    pub async fn keep_fresh(mut self) {
        let mut log_limiter = LogLimiter::default();
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.reload().await
                && log_limiter.allow()
            {
                warn!(cause = error.to_string(), "keeping the old certificate");
            }
        }
    }

    async fn reload(&mut self) -> Result<(), CertificateError> {
        let pem = self.files.read().await?;
        if pem != self.pem {
            let new = Self::from_pem(self.files.clone(), pem).await?;
            self.config.reload_from_config(new.config.get_inner());
            self.pem = new.pem;
            info!("reloaded the certificate");
        }
        Ok(())
    }
}

impl CertificateFiles {
    async fn read(&self) -> Result<(String, String), CertificateError> {
        Ok((read(&self.certificate).await?, read(&self.key).await?))
    }
}

async fn read(file: &Path) -> Result<String, CertificateError> {
    match tokio::fs::read(file).await {
        Ok(bytes) => Ok(text::decode(&bytes)),
        Err(cause) => Err(CertificateError::Unreadable(file.to_owned(), cause)),
    }
}
