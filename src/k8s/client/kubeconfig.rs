//! Finds the cluster and the credentials, in the places where kubectl looks.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::{
    Config,
    config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

/// Which cluster the user asked for.
#[derive(Clone, Debug)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Why there is no usable configuration.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot use kubeconfig {files}: {cause}")]
    Unusable { files: String, cause: String },
    #[error(
        "--context {0:?} needs a kubeconfig, and there is none: pass --kubeconfig or set KUBECONFIG"
    )]
    ContextWithoutFile(String),
    #[error("no cluster to connect to: pass --kubeconfig, set KUBECONFIG, or run in a pod ({0})")]
    NoCluster(InClusterError),
}

impl Target {
    /// Reads the configuration. A kubeconfig that cannot be used is never passed over for another.
    pub async fn load(&self) -> Result<Config, ConfigError> {
        let files = self.files();
        if files.is_empty() {
            return match &self.context {
                Some(context) => Err(ConfigError::ContextWithoutFile(context.clone())),
                None => Config::incluster().map_err(ConfigError::NoCluster),
            };
        }
        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = read(file)
                .and_then(|next| merged.merge(next))
                .map_err(|error| unusable(&[file], describe(&error)))?;
        }
        let contexts: Vec<String> = merged.contexts.iter().map(|it| it.name.clone()).collect();
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| {
            let cause = match error {
                _ if contexts.is_empty() => "it has no contexts".to_owned(),
                KubeconfigError::CurrentContextNotSet => {
                    format!("it has no current context: pass --context with one of {contexts:?}")
                }
                KubeconfigError::LoadContext(name) => {
                    format!("it has no context {name:?}, only {contexts:?}")
                }
                other => describe(&other),
            };
            unusable(&files, cause)
        })?;
        if config.cluster_url.scheme().is_none() {
            let server = config.cluster_url.to_string();
            return Err(unusable(
                &files,
                format!("its server {server:?} must begin with https://"),
            ));
        }
        Ok(config)
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let variable = env::var_os("KUBECONFIG").unwrap_or_default();
        let mut listed: Vec<PathBuf> = env::split_paths(&variable).collect();
        listed.retain(|file| !file.as_os_str().is_empty());
        if listed.is_empty() {
            let usual = env::home_dir().map(|home| home.join(".kube/config"));
            return usual.into_iter().filter(|file| file.exists()).collect();
        }
        // kubectl skips the missing files of a list. If all are missing, the error names one.
        if listed.iter().any(|file| file.exists()) {
            listed.retain(|file| file.exists());
        }
        listed
    }
}

fn read(file: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let mut config = Kubeconfig::read_from(file)?;
    // kubectl writes an empty string for "none", which must not hide a later file's choice.
    config.current_context.take_if(|name| name.is_empty());
    Ok(config)
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        // The lines after the first quote the file, and the file holds secrets.
        other => other.to_string().lines().next().unwrap_or_default().to_owned(),
    }
}

fn unusable(files: &[impl AsRef<Path>], cause: String) -> ConfigError {
    let names: Vec<String> = files.iter().map(|it| it.as_ref().display().to_string()).collect();
    ConfigError::Unusable { files: names.join(", "), cause }
}
