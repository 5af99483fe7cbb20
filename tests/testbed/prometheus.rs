//! Finds Prometheus and promtool, or installs them into the cache.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    binaries::{Attempt, Sources, cached},
    process::run,
};

const PROGRAMS: [&str; 2] = ["prometheus", "promtool"];

/// The path of `prometheus` or `promtool`.
pub fn program(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    if let Some(found) = env::split_paths(&path)
        .map(|dir| dir.join(name))
        .find(|it| it.is_file())
    {
        return Ok(found);
    }
    // conda-forge's package has no promtool.
    let sources = Sources::from_env()?;
    let attempts: Vec<Attempt> = vec![
        Box::new(unpack_from_apt),
        Box::new(|work| {
            sources
                .releases
                .download_prometheus(&PROGRAMS, &work.join("bin"))
        }),
    ];
    let advice = "Install Prometheus, with promtool, on the PATH.";
    Ok(cached(
        &sources.cache.join("prometheus"),
        &PROGRAMS,
        attempts,
        advice,
    )?
    .join(name))
}

/// Unpacks the distribution's packages, which needs no root and starts no service.
fn unpack_from_apt(work: &Path) -> Result<()> {
    let lists = work.join("lists");
    fs::create_dir_all(lists.join("partial"))?;
    let apt = |args: &[&str]| {
        let places = [("Dir::State::Lists", &*lists), ("Dir::Cache", work)];
        let options = places.map(|(name, dir)| format!("-o={name}={}", dir.display()));
        run(Command::new("apt-get")
            .current_dir(work)
            .args(options)
            .args(args))
    };
    apt(&["update"])?;
    for name in PROGRAMS {
        // Newer releases give promtool a package of its own.
        let unpacked = work.join("root/usr/bin").join(name);
        if !unpacked.exists() {
            apt(&["download", name])?;
            let unpack = format!("dpkg-deb --extract {name}_*.deb root");
            run(Command::new("sh").current_dir(work).args(["-c", &unpack]))?;
        }
        fs::rename(unpacked, work.join("bin").join(name))?;
    }
    Ok(())
}
