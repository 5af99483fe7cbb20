//! Downloads the upstream releases, and checks them against their published checksums.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{
    binaries::{KUBERNETES_PROGRAMS, setting},
    process::run,
};

pub const ETCD_VERSION: &str = "3.5.24";

/// The base addresses of the projects' releases.
pub struct Releases {
    pub kubernetes: String,
    pub etcd: String,
}

/// The processor, as Go names it.
pub fn arch() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

impl Releases {
    pub fn from_env() -> Self {
        Self {
            kubernetes: setting("TESTBED_KUBERNETES_RELEASES")
                .unwrap_or("https://dl.k8s.io/release".into()),
            etcd: setting("TESTBED_ETCD_RELEASES")
                .unwrap_or("https://github.com/etcd-io/etcd/releases/download".into()),
        }
    }

    /// Puts etcd and the Kubernetes programs of this version into `dir`.
    pub fn download(&self, version: &str, dir: &Path) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "Kubernetes releases its servers for Linux only");
        for name in KUBERNETES_PROGRAMS {
            let url = format!("{}/v{version}/bin/linux/{}/{name}", self.kubernetes, arch());
            let published = String::from_utf8(fetch(&format!("{url}.sha256"))?)?;
            fs::write(dir.join(name), fetch_checked(&url, &published)?)?;
            fs::set_permissions(dir.join(name), Permissions::from_mode(0o755))?;
        }

        let sums = format!("{}/v{ETCD_VERSION}/SHA256SUMS", self.etcd);
        unpack(&sums, &format!("etcd-v{ETCD_VERSION}-linux-{}", arch()), &["etcd"], dir)
    }
}

/// Takes `programs` out of the archive of `folder` that lies beside the checksum list `sums`.
fn unpack(sums: &str, folder: &str, programs: &[&str], dir: &Path) -> Result<()> {
    let (release, _) = sums.rsplit_once('/').unwrap_or_default();
    let (file, list) = (format!("{folder}.tar.gz"), String::from_utf8(fetch(sums)?)?);
    let published = list.lines().find(|line| line.trim_end().ends_with(&file));
    let published = published.with_context(|| format!("{sums} lists no {file}"))?;
    fs::write(dir.join(&file), fetch_checked(&format!("{release}/{file}"), published)?)?;
    let members = programs.iter().map(|name| format!("{folder}/{name}"));
    run(Command::new("tar")
        .current_dir(dir)
        .args(["-xzf", &file, "--strip-components=1"])
        .args(members))?;
    Ok(fs::remove_file(dir.join(file))?)
}

/// `published` is a checksum, which a file name may follow.
fn fetch_checked(url: &str, published: &str) -> Result<Vec<u8>> {
    let bytes = fetch(url)?;
    let (want, got) = (published.split_whitespace().next().unwrap_or_default(), sha256(&bytes));
    ensure!(got == want, "{url} has the checksum {got}, not the published {want}");
    Ok(bytes)
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let flags = ["--fail", "--silent", "--show-error", "--location", "--connect-timeout", "20"];
    run(Command::new("curl").args(flags).args(["--url", url]))
        .with_context(|| format!("cannot download {url}"))
}
