//! Where the testbed gets the control plane's programs.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, Uri},
};
use tempfile::TempDir;
use testbed::{
    binaries::{KUBERNETES_PROGRAMS, Sources},
    download::{ETCD_VERSION, Releases, arch, sha256},
    process::run,
};
use tokio::{net::TcpListener, task::spawn_blocking};

/// Lays out releases as upstream does, and serves them. Each program holds its own name.
async fn publish() -> Result<(TempDir, String)> {
    let site = tempfile::tempdir()?;
    let kubernetes = site.path().join(format!("v9.9.9/bin/linux/{}", arch()));
    fs::create_dir_all(&kubernetes)?;
    for name in KUBERNETES_PROGRAMS {
        fs::write(kubernetes.join(name), name)?;
        fs::write(kubernetes.join(format!("{name}.sha256")), sha256(name.as_bytes()))?;
    }
    let etcd = site.path().join(format!("v{ETCD_VERSION}"));
    let folder = format!("etcd-v{ETCD_VERSION}-linux-{}", arch());
    let archive = format!("{folder}.tar.gz");
    fs::create_dir_all(etcd.join(&folder))?;
    fs::write(etcd.join(&folder).join("etcd"), "etcd")?;
    run(Command::new("tar").current_dir(&etcd).args(["-czf", &archive, &folder]))?;
    let sum = sha256(&fs::read(etcd.join(&archive))?);
    fs::write(etcd.join("SHA256SUMS"), format!("00  other.zip\n{sum}  {archive}\n"))?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let serve = async |State(root): State<std::path::PathBuf>, uri: Uri| {
        fs::read(root.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND)
    };
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(serve).with_state(site.path().to_owned()))
            .into_future(),
    );
    Ok((site, url))
}

/// The contents of a program, from sources with no installer that works.
async fn get(name: &'static str, url: &str, cache: &Path, assets: Option<&Path>) -> Result<String> {
    let sources = Sources {
        version: "9.9.9".into(),
        assets: assets.map(Path::to_owned),
        cache: cache.to_owned(),
        installer: "no-such-installer".into(),
        releases: Releases { kubernetes: url.into(), etcd: url.into() },
    };
    Ok(fs::read_to_string(spawn_blocking(move || sources.program(name)).await??)?)
}

#[tokio::test]
async fn a_named_directory_comes_first_then_the_cache_then_the_download() -> Result<()> {
    let ((site, url), cache, assets) =
        (publish().await?, tempfile::tempdir()?, tempfile::tempdir()?);
    assert_eq!(get("etcd", &url, cache.path(), None).await?, "etcd");
    drop(site);
    assert_eq!(get("kubectl", &url, cache.path(), None).await?, "kubectl");

    let error = get("etcd", &url, cache.path(), Some(assets.path())).await.unwrap_err();
    assert!(error.to_string().contains("which has no etcd"), "{error}");
    for name in ["etcd", "kube-apiserver"] {
        fs::write(assets.path().join(name), "mine")?;
    }
    assert_eq!(get("etcd", &url, cache.path(), Some(assets.path())).await?, "mine");
    assert_eq!(get("kubectl", &url, cache.path(), Some(assets.path())).await?, "kubectl");
    Ok(())
}

#[tokio::test]
async fn a_download_with_the_wrong_checksum_is_thrown_away_and_the_error_says_what_to_install()
-> Result<()> {
    for file in [
        format!("v9.9.9/bin/linux/{}/kubectl", arch()),
        format!("v{ETCD_VERSION}/etcd-v{ETCD_VERSION}-linux-{}.tar.gz", arch()),
    ] {
        let ((site, url), cache) = (publish().await?, tempfile::tempdir()?);
        fs::write(site.path().join(&file), "tampered")?;
        let error = get("etcd", &url, cache.path(), None).await.unwrap_err().to_string();
        for part in [&format!("{file} has the checksum"), "no-such-installer", "Install micromamba"]
        {
            assert!(error.contains(part), "{error}");
        }
        assert_eq!(fs::read_dir(cache.path())?.count(), 1, "only the lock is left");
    }
    Ok(())
}
