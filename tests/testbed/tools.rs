//! Finds the other software that some tests need, or installs it into the cache.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    binaries::{Attempt, Sources, cached, conda_install},
    process::run,
};

const PROMETHEUS: [&str; 2] = ["prometheus", "promtool"];
const LIBFAKETIME: &str = "libfaketimeMT.so.1";

/// The path of `prometheus` or `promtool`.
pub fn prometheus(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    if let Some(found) = env::split_paths(&path).map(|dir| dir.join(name)).find(|it| it.is_file()) {
        return Ok(found);
    }
    // conda-forge's package has no promtool, and newer Debian releases give it one of its own.
    let sources = Sources::from_env()?;
    let attempts: Vec<Attempt> = vec![
        Box::new(|work| {
            unpack_from_apt(work, &["prometheus"], "root/usr/bin/prometheus root/usr/bin/promtool")
        }),
        Box::new(|work| {
            unpack_from_apt(work, &PROMETHEUS, "root/usr/bin/prometheus root/usr/bin/promtool")
        }),
        Box::new(|work| sources.releases.download_prometheus(&PROMETHEUS, &work.join("bin"))),
    ];
    let advice = "Install Prometheus, with promtool, on the PATH.";
    Ok(cached(&sources.cache.join("prometheus"), &PROMETHEUS, attempts, advice)?.join(name))
}

/// The library that, preloaded, changes a process's wall clock.
pub fn libfaketime() -> Result<PathBuf> {
    let sources = Sources::from_env()?;
    let mut attempts: Vec<Attempt> = vec![Box::new(|work| {
        unpack_from_apt(work, &["libfaketime"], &format!("root/usr/lib/*/faketime/{LIBFAKETIME}"))
    })];
    for installer in &sources.installers {
        attempts.push(Box::new(|work| {
            let library = conda_install(installer, work, &["libfaketime"])?
                .join("lib/faketime")
                .join(LIBFAKETIME);
            Ok(fs::rename(library, work.join("bin").join(LIBFAKETIME))?)
        }));
    }
    let advice =
        format!("Install micromamba, or copy libfaketime's {LIBFAKETIME} into that directory.");
    Ok(cached(&sources.cache.join("libfaketime"), &[LIBFAKETIME], attempts, &advice)?
        .join(LIBFAKETIME))
}

/// Takes `files`, a shell pattern, out of the distribution's packages. That needs no root and
/// starts no service.
fn unpack_from_apt(work: &Path, packages: &[&str], files: &str) -> Result<()> {
    let lists = work.join("lists");
    fs::create_dir_all(lists.join("partial"))?;
    let places = [("Dir::State::Lists", &*lists), ("Dir::Cache", work)];
    let options = places.map(|(name, dir)| format!("-o={name}={}", dir.display()));
    run(Command::new("apt-get").args(&options).arg("update"))?;
    run(Command::new("apt-get").current_dir(work).args(&options).arg("download").args(packages))?;
    let unpack = format!(
        "for package in *.deb; do dpkg-deb --extract \"$package\" root; done; mv {files} bin"
    );
    run(Command::new("sh").current_dir(work).args(["-ec", &unpack]))?;
    Ok(())
}
