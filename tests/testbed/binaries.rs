//! Finds the control plane's programs, or installs them.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{download::Releases, process::run};

const DEFAULT_VERSION: &str = "1.34.3";

/// What an installation holds, besides etcd.
pub const KUBERNETES_PROGRAMS: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// The places where the programs may come from, in the order in which they are tried.
pub struct Sources {
    pub version: String,
    /// A directory that the user names.
    pub assets: Option<PathBuf>,
    pub cache: PathBuf,
    /// The program that installs from conda-forge.
    pub installer: OsString,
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
            version.split('.').map(|part| part.parse::<u32>().is_ok()).eq([true; 3]),
            "TESTBED_KUBERNETES_VERSION is {version:?}; write it like {DEFAULT_VERSION}"
        );
        let caches = setting("XDG_CACHE_HOME").map(PathBuf::from);
        let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
        Ok(Self {
            version,
            assets: setting("KUBEBUILDER_ASSETS").map(PathBuf::from),
            cache: caches.context("set HOME or XDG_CACHE_HOME")?.join("taint-evictor"),
            installer: "micromamba".into(),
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
        let attempts: Vec<Attempt> = vec![
            Box::new(|work| self.install_from_conda_forge(work)),
            Box::new(|work| self.releases.download(&self.version, &work.join("bin"))),
        ];
        let programs = [&["etcd"], &KUBERNETES_PROGRAMS[..]].concat();
        let advice = format!(
            "Install micromamba (or curl and tar), or set KUBEBUILDER_ASSETS to a directory that holds {}.",
            programs.join(", ")
        );
        cached(
            &self.cache.join(format!("kubernetes-{}", self.version)),
            &programs,
            attempts,
            &advice,
        )
    }

    fn install_from_conda_forge(&self, work: &Path) -> Result<()> {
        let [server, client] =
            ["server", "client"].map(|part| format!("kubernetes-{part}={}", self.version));
        let programs = [&["etcd"], &KUBERNETES_PROGRAMS[..]].concat();
        self.copy_from_conda_forge(work, &["etcd", &server, &client], &programs)
    }

    /// Installs `packages`, and keeps only their `programs`.
    pub fn copy_from_conda_forge(
        &self,
        work: &Path,
        packages: &[&str],
        programs: &[&str],
    ) -> Result<()> {
        let flags = "create --yes --quiet --override-channels --channel conda-forge --prefix";
        let prefix = work.join("env");
        run(Command::new(&self.installer).args(flags.split(' ')).arg(&prefix).args(packages))?;
        for name in programs {
            fs::copy(prefix.join("bin").join(name), work.join("bin").join(name))
                .with_context(|| format!("conda-forge's packages have no {name}"))?;
        }
        Ok(())
    }
}

/// One way to put programs into the `bin` of a scratch directory.
pub type Attempt<'a> = Box<dyn FnOnce(&Path) -> Result<()> + 'a>;

/// `home`, a directory of the cache, filled by the first of `attempts` that works if need be.
pub fn cached(
    home: &Path,
    programs: &[&str],
    attempts: Vec<Attempt>,
    advice: &str,
) -> Result<PathBuf> {
    let is_complete = || programs.iter().all(|name| home.join(name).is_file());
    if is_complete() {
        return Ok(home.to_owned());
    }
    let work = home.with_file_name("installing");
    let lock = fs::create_dir_all(home.with_file_name(""))
        .and_then(|()| File::create(home.with_file_name("lock")))
        .with_context(|| format!("cannot write to {}", home.display()))?;
    lock.lock()?;
    let mut failures = Vec::new();
    for attempt in attempts {
        if is_complete() {
            break;
        }
        if failures.is_empty() {
            eprintln!("Installing {}", home.display());
        }
        let _ = fs::remove_dir_all(&work);
        fs::create_dir_all(work.join("bin"))?;
        // The rename comes last, so that an interrupted run leaves nothing half done.
        match attempt(&work) {
            Ok(()) => {
                let _ = fs::remove_dir_all(home);
                fs::rename(work.join("bin"), home)?;
            }
            Err(error) => failures.push(format!("  - {error:#}")),
        }
        fs::remove_dir_all(&work)?;
    }
    ensure!(is_complete(), "cannot install {}:\n{}\n{advice}", home.display(), failures.join("\n"));
    Ok(home.to_owned())
}
