//! Finds the control plane's programs, or installs them.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use super::{download::Releases, process::run};

const DEFAULT_VERSION: &str = "1.34.3";

/// What an installation holds, besides etcd.
pub const KUBERNETES_PROGRAMS: [&str; 4] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
];

/// The places where the programs may come from, in the order in which they are tried.
pub struct Sources {
    pub version: String,
    /// A directory that the user names.
    pub assets: Option<PathBuf>,
    pub cache: PathBuf,
    /// Programs that install from conda-forge.
    pub installers: Vec<OsString>,
    pub releases: Releases,
}

/// The path of one of the control plane's programs.
pub fn program(name: &str) -> Result<PathBuf> {
    Sources::from_env()?.program(name)
}

pub fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Sources {
    pub fn from_env() -> Result<Self> {
        let version = setting("TESTBED_KUBERNETES_VERSION").unwrap_or(DEFAULT_VERSION.into());
        let version = version.trim_start_matches('v').to_owned();
        ensure!(
            version
                .split('.')
                .map(|part| part.parse::<u32>().is_ok())
                .eq([true; 3]),
            "TESTBED_KUBERNETES_VERSION is {version:?}; write it like {DEFAULT_VERSION}"
        );
        let caches = setting("XDG_CACHE_HOME").map(PathBuf::from);
        let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
        Ok(Self {
            version,
            assets: setting("KUBEBUILDER_ASSETS").map(PathBuf::from),
            cache: caches
                .context("set HOME or XDG_CACHE_HOME")?
                .join("taint-evictor"),
            installers: ["micromamba", "mamba", "conda"].map(OsString::from).into(),
            releases: Releases::from_env(),
        })
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        if let Some(assets) = &self.assets {
            for needed in ["etcd", "kube-apiserver"] {
                let shown = assets.display();
                ensure!(
                    assets.join(needed).is_file(),
                    "KUBEBUILDER_ASSETS is {shown}, which has no {needed}"
                );
            }
            // Kubebuilder's bundles have no controller manager, so that may come from elsewhere.
            if assets.join(name).is_file() {
                return Ok(std::path::absolute(assets.join(name))?);
            }
        }
        Ok(self.installation()?.join(name))
    }

    fn installation(&self) -> Result<PathBuf> {
        let home = self.cache.join(format!("kubernetes-{}", self.version));
        if is_complete(&home) {
            return Ok(home);
        }
        let lock = fs::create_dir_all(&self.cache)
            .and_then(|()| File::create(self.cache.join("lock")))
            .with_context(|| format!("cannot write to the cache, {}", self.cache.display()))?;
        lock.lock()?;
        if !is_complete(&home) {
            self.install(&home)?;
        }
        Ok(home)
    }

    /// Installs beside `home` and then renames, so that an interrupted run leaves nothing half done.
    fn install(&self, home: &Path) -> Result<()> {
        eprintln!(
            "Installing etcd and Kubernetes {} into {}",
            self.version,
            home.display()
        );
        let work = self.cache.join("installing");
        let mut failures = Vec::new();
        for installer in self.installers.iter().map(Some).chain([None]) {
            let _ = fs::remove_dir_all(&work);
            fs::create_dir_all(work.join("bin"))?;
            let attempt = match installer {
                Some(installer) => self.install_from_conda_forge(installer, &work),
                None => self.releases.download(&self.version, &work.join("bin")),
            };
            match attempt {
                Ok(()) => {
                    let _ = fs::remove_dir_all(home);
                    fs::rename(work.join("bin"), home)?;
                    return Ok(fs::remove_dir_all(&work)?);
                }
                Err(error) => failures.push(format!("  - {error:#}")),
            }
        }
        fs::remove_dir_all(&work)?;
        bail!(
            "cannot get etcd and Kubernetes {}:\n{}\nInstall micromamba (or curl and tar), or set \
             KUBEBUILDER_ASSETS to a directory that holds etcd, {}.",
            self.version,
            failures.join("\n"),
            KUBERNETES_PROGRAMS.join(", "),
        )
    }

    fn install_from_conda_forge(&self, installer: &OsString, work: &Path) -> Result<()> {
        let prefix = work.join("env");
        run(Command::new(installer)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
            ])
            .arg("--prefix")
            .arg(&prefix)
            .arg("etcd")
            .args(["server", "client"].map(|part| format!("kubernetes-{part}={}", self.version))))?;
        for name in KUBERNETES_PROGRAMS.into_iter().chain(["etcd"]) {
            fs::copy(prefix.join("bin").join(name), work.join("bin").join(name))
                .with_context(|| format!("conda-forge's packages have no {name}"))?;
        }
        Ok(())
    }
}

fn is_complete(home: &Path) -> bool {
    KUBERNETES_PROGRAMS
        .into_iter()
        .chain(["etcd"])
        .all(|name| home.join(name).is_file())
}
