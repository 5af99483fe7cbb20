//! Keeps the policy in force up with its file.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use kube::{
    api::{ListParams, WatchParams},
    core::Request,
};
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    k8s::{Api, Permission, writes::access_review},
    model::{InputError, text},
    policy::{Policy, PolicyFile},
    process::policy_file::read_bytes,
};

/// The file is polled, because a `ConfigMap`'s volume is swapped by way of a symbolic link. A change
/// counts once two reads in a row agree, so that a file which is being written is not taken half way.
const POLL: Duration = Duration::from_millis(700);

/// A right can be granted or taken away at any time.
const RIGHTS_PERIOD: Duration = Duration::from_secs(10);
const REPLACING_RIGHTS_PERIOD: Duration = Duration::from_mins(1);
const RIGHTS_LIMIT: Duration = Duration::from_secs(2);

/// How it is with the policy file.
#[derive(Clone, Copy, Debug, Default)]
pub struct PolicyHealth {
    /// How many are in force, not counting the built-in ones.
    pub rules: usize,
    pub bad_file: bool,
    pub missing_right: bool,
    /// The policy is in force all the same.
    pub cannot_replace: bool,
}

/// A policy in force, and the file that it came from.
pub struct PolicySource {
    api: Api,
    /// The last good one, which is in force unless it lacks a right.
    file: PolicyFile,
    in_force: watch::Sender<Arc<Policy>>,
    /// The text of `in_force`.
    text: watch::Sender<Arc<str>>,
    health: watch::Sender<PolicyHealth>,
}

enum Rights {
    Granted,
    /// The API server said neither yes nor no.
    Unknown,
}

impl PolicySource {
    /// Puts the policy in force, if there is one, unless it is known to lack a right.
    pub async fn open(file: Option<PolicyFile>, api: &Api) -> Result<Option<Self>, InputError> {
        let Some(file) = file else {
            return Ok(None);
        };
        let source = Self {
            api: api.within(RIGHTS_LIMIT),
            in_force: watch::Sender::default(),
            text: watch::Sender::default(),
            health: watch::Sender::default(),
            file,
        };
        source.check_rights().await?;
        source.enforce();
        Ok(Some(source))
    }

    pub fn in_force(&self) -> watch::Receiver<Arc<Policy>> {
        self.in_force.subscribe()
    }

    pub fn text_in_force(&self) -> watch::Receiver<Arc<str>> {
        self.text.subscribe()
    }

    pub fn health(&self) -> watch::Receiver<PolicyHealth> {
        self.health.subscribe()
    }

    /// Says for ever whether the rules that replace pods first have the rights that they need.
    pub fn check_replacing(&self) -> impl Future<Output = ()> + use<> {
        let (api, mut in_force, health) = (self.api.clone(), self.in_force(), self.health.clone());
        async move {
            loop {
                let policy = in_force.borrow_and_update().clone();
                let missing = match policy.replacer() {
                    Some(rule) => {
                        let missing =
                            access_review::missing(&api, &access_review::TO_REPLACE_FIRST).await;
                        missing.map(|all| Some((*all.first()?, rule)))
                    }
                    None => Ok(None),
                };
                if let Ok(Some((right, rule))) = missing {
                    let (right, rule) = (right.to_string(), &*rule.name);
                    let cure = "manifests/components/replace-first grants it";
                    warn!(
                        right,
                        rule, cure, "an RBAC permission is missing, so pods are not replaced first"
                    );
                }
                health.send_modify(|it| {
                    it.cannot_replace = missing.map_or(it.cannot_replace, |it| it.is_some());
                });
                if let Ok(Err(_)) = timeout(REPLACING_RIGHTS_PERIOD, in_force.changed()).await {
                    return;
                }
            }
        }
    }

    /// Reloads for ever. A bad file leaves the last good policy in force.
    pub async fn follow(mut self) {
        let mut latest = Ok(self.file.bytes.clone());
        let (mut taken, mut checked) = (latest.clone(), Instant::now());
        loop {
            sleep(POLL).await;
            let read = self.read().await;
            let is_steady = std::mem::replace(&mut latest, read) == latest;
            if is_steady && latest != taken {
                taken = latest.clone();
                if !self.take(latest.clone()).await {
                    continue;
                }
            } else if checked.elapsed() < RIGHTS_PERIOD {
                continue;
            }
            checked = Instant::now();
            match self.check_rights().await {
                Ok(Rights::Granted) => self.enforce(),
                Ok(Rights::Unknown) if self.is_using_the_rights() => self.enforce(),
                Ok(Rights::Unknown) => {
                    warn!(
                        "cannot check the policy's RBAC permissions; keeping the last good policy"
                    );
                }
                Err(error) => {
                    warn!(cause = error.to_string(), "the policy lacks an RBAC permission");
                    self.health.send_modify(|it| it.missing_right = true);
                }
            }
        }
    }

    async fn read(&self) -> Result<Vec<u8>, String> {
        let path = self.file.path.clone();
        let read = spawn_blocking(move || read_bytes(&path)).await;
        read.unwrap_or_else(|crash| Err(crash.into())).map_err(|cause| cause.to_string())
    }

    /// Returns whether the file is good.
    async fn take(&mut self, read: Result<Vec<u8>, String>) -> bool {
        let path = self.file.path.clone();
        let bytes = read.map_err(|cause| InputError::about(&path, cause));
        let parsed = spawn_blocking(move || PolicyFile::parse(&path, bytes?)).await;
        let parsed = parsed
            .unwrap_or_else(|crash| Err(InputError::about(&self.file.path, crash.to_string())));
        self.health.send_modify(|it| it.bad_file = parsed.is_err());
        match parsed {
            Ok(file) => self.file = file,
            Err(error) => {
                warn!(cause = error.to_string(), "bad policy file; keeping the last good policy");
            }
        }
        !self.health.borrow().bad_file
    }

    fn enforce(&self) {
        let PolicyFile { policy, path, warnings, bytes, .. } = &self.file;
        let rules = policy.written().len();
        let was_missing = self.health.borrow().missing_right;
        if !Arc::ptr_eq(policy, &self.in_force.borrow()) || was_missing {
            self.in_force.send_if_modified(|old| std::mem::replace(old, policy.clone()) != *policy);
            self.text.send_replace(text::decode(bytes).into());
            info!(file = %path.display(), rules, "the policy is in force");
            for cause in warnings {
                warn!(cause, "a rule is of no effect");
            }
        }
        self.health.send_modify(|it| (it.rules, it.missing_right) = (rules, false));
    }

    fn is_using_the_rights(&self) -> bool {
        self.in_force.borrow().reader_of_namespaces().is_some()
            && !self.health.borrow().missing_right
    }

    /// Only a plain no is an error.
    async fn check_rights(&self) -> Result<Rights, InputError> {
        let Some(rule) = self.file.policy.reader_of_namespaces() else {
            return Ok(Rights::Granted);
        };
        let (namespaces, none) = (Request::new("/api/v1/namespaces"), "metadata.name=_absent_");
        let list = namespaces.list(&ListParams::default().fields(none));
        let mut error = self.api.get_bytes(Permission::new("list", "namespaces"), list).await.err();
        if error.is_none()
            && let Ok(watch) =
                namespaces.watch(&WatchParams::default().fields(none).timeout(1), "0")
        {
            error = self.api.watch("namespaces", watch.map(Into::into)).await.err();
        }
        let error = match error {
            Some(error) if error.has_code(StatusCode::FORBIDDEN) => error,
            Some(_) => return Ok(Rights::Unknown),
            None => return Ok(Rights::Granted),
        };
        let cause = format!(
            "rule {:?} has a namespaceSelector, which needs the RBAC permission to {}; \
             manifests/components/namespace-labels grants it",
            rule.name, error.action
        );
        Err(InputError::about(&self.file.path, cause))
    }
}
