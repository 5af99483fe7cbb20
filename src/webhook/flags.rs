//! The flags of `webhook`.

use std::path::PathBuf;

use clap::Args;

use super::certificate::CertificateFiles;
use crate::{cli::flags::DefaultsFlags, process::listen::ListenAddress};

#[derive(Debug, Args)]
pub struct WebhookFlags {
    /// Where to serve POST /mutate, over TLS
    #[arg(long, env = "TAINT_EVICTOR_LISTEN", value_name = "ADDR", default_value = ":8443")]
    pub listen: ListenAddress,

    /// The certificate chain, in PEM. It is reloaded when it changes
    #[arg(long, env = "TAINT_EVICTOR_TLS_CERT_FILE", value_name = "FILE")]
    tls_cert_file: PathBuf,

    /// The certificate's private key, in PEM
    #[arg(long, env = "TAINT_EVICTOR_TLS_PRIVATE_KEY_FILE", value_name = "FILE")]
    tls_private_key_file: PathBuf,

    #[command(flatten)]
    pub defaults: DefaultsFlags,
}

impl WebhookFlags {
    pub fn files(&self) -> CertificateFiles {
        CertificateFiles {
            certificate: self.tls_cert_file.clone(),
            key: self.tls_private_key_file.clone(),
        }
    }
}
