//! Finds the other software that some tests need, or installs it into the cache.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    binaries::{Sources, cached},
    process::run,
};

const PROMETHEUS: [&str; 2] = ["prometheus", "promtool"];
const LIBFAKETIME: &str = "libfaketimeMT.so.1";

/// The path of `prometheus` or `promtool`.
pub fn prometheus(name: &str) -> Result<PathBuf> {
    if let Some(found) = on_path(name) {
        return Ok(found);
    }
    // conda-forge's package has no promtool.
    let files = "root/usr/bin/prometheus root/usr/bin/promtool";
    let advice = "Install Prometheus, with promtool, on the PATH.";
    Ok(from_apt("prometheus", files, &PROMETHEUS, advice)?.join(name))
}

pub fn helm() -> Result<PathBuf> {
    if let Some(found) = on_path("helm") {
        return Ok(found);
    }
    let sources = Sources::from_env()?;
    let install =
        |work: &Path| sources.copy_from_conda_forge(work, &["kubernetes-helm=4"], &["helm"]);
    let advice = "Install micromamba, or Helm 4 on the PATH.";
    Ok(cached(&sources.cache.join("helm"), &["helm"], vec![Box::new(install)], advice)?
        .join("helm"))
}

/// The library that, preloaded, changes a process's wall clock.
pub fn libfaketime() -> Result<PathBuf> {
    let files = format!("root/usr/lib/*/faketime/{LIBFAKETIME}");
    let advice = format!("Copy libfaketime's {LIBFAKETIME} into that directory.");
    Ok(from_apt("libfaketime", &files, &[LIBFAKETIME], &advice)?.join(LIBFAKETIME))
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).find(|it| it.is_file())
}

fn from_apt(package: &str, files: &str, names: &[&str], advice: &str) -> Result<PathBuf> {
    let home = Sources::from_env()?.cache.join(package);
    cached(&home, names, vec![Box::new(|work| unpack_from_apt(work, package, files))], advice)
}

/// Takes `files`, a shell pattern, out of the distribution's package. That needs no root and
/// starts no service.
fn unpack_from_apt(work: &Path, package: &str, files: &str) -> Result<()> {
    let lists = work.join("lists");
    fs::create_dir_all(lists.join("partial"))?;
    let places = [("Dir::State::Lists", &*lists), ("Dir::Cache", work)];
    let options = places.map(|(name, dir)| format!("-o={name}={}", dir.display()));
    run(Command::new("apt-get").args(&options).arg("update"))?;
    run(Command::new("apt-get").current_dir(work).args(&options).args(["download", package]))?;
    let unpack = format!(
        "for package in *.deb; do dpkg-deb --extract \"$package\" root; done; mv {files} bin"
    );
    run(Command::new("sh").current_dir(work).args(["-ec", &unpack]))?;
    Ok(())
}
