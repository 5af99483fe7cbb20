//! What a plan takes the controller to be like: as the flags say, or as the running one is.

use std::{path::Path, sync::Arc};

use crate::{
    cli::{
        flags::{ClusterFlags, EngineFlags},
        output,
    },
    forecast::{
        ForecastError,
        flags::AssumedFlags,
        plan::{Controller, RunningClocks},
    },
    model::{InputError, text::counted},
    policy::PolicyFile,
    process::policy_file,
    status::{
        client::{Route, StatusQuery},
        route, warn_of,
    },
};

pub struct Assumptions {
    pub controller: Controller,
    /// All that, in a sentence.
    pub sentence: String,
    /// To the running controller, if it is to be asked.
    route: Option<Route>,
}

impl Assumptions {
    /// Warns of the policy as `policy check` does.
    pub async fn of(flags: &AssumedFlags, cluster: &ClusterFlags) -> Result<Self, ForecastError> {
        let mut policy =
            flags.engine.policy.as_deref().map(policy_file::read_policy_or_values).transpose()?;
        let (mut running, mut engine) = (None, None);
        if flags.like_controller {
            let route = route(&flags.controller, cluster).await?;
            let (report, name) = route.ask(StatusQuery::Settings).await?;
            let settings = report.overview.settings;
            if let (None, Some(text)) = (&policy, settings.policy) {
                policy = Some(PolicyFile::parse(
                    Path::new("the controller's policy"),
                    text.as_bytes().into(),
                )?);
            }
            engine =
                Some(flags.engine.on_top_of(&settings.flags).map_err(ForecastError::OtherVersion)?);
            running = Some((route, name));
        }
        if let Some(file) = policy.as_ref().filter(|it| !it.flags.is_empty()) {
            engine = Some(with_flags_of(file, &flags.engine, engine.as_ref())?);
        }
        let engine = engine.as_ref().unwrap_or(&flags.engine);
        let rules = policy.as_ref().map(|it| counted(it.policy.written().len(), "rule"));
        let rules = rules.map_or("no policy".to_owned(), |it| format!("a policy of {it}"));
        let settings = format!("{}, other flags at their defaults, and {rules}", engine.summary());
        let sentence = match &running {
            Some((_, name)) => format!("Like {name}, with its running countdowns: {settings}."),
            None => format!("Assumed: {settings}. --like-controller asks the controller."),
        };
        policy.iter().flat_map(|it| &it.warnings).for_each(|it| output::warn(it));
        let controller = Controller {
            settings: engine.settings(),
            policy: policy.map_or_else(Arc::default, |it| it.policy),
            clocks: RunningClocks::default(),
            scope: None,
        };
        Ok(Self { controller, sentence, route: running.map(|(route, _)| route) })
    }

    /// This comes after the snapshot, which can take long to read.
    pub async fn read_clocks(&mut self) -> Result<(), ForecastError> {
        if let Some(route) = &self.route {
            let (report, _) = route.ask(StatusQuery::WithClocks).await?;
            warn_of(&report.overview);
            self.controller.clocks = report.into();
        }
        Ok(())
    }
}

/// The flags in Helm values go over those of the running controller, and under those that were `given`.
fn with_flags_of(
    file: &PolicyFile,
    given: &EngineFlags,
    running: Option<&EngineFlags>,
) -> Result<EngineFlags, InputError> {
    let mut values = running.map(|it| it.values().clone()).unwrap_or_default();
    values.extend(file.flags.clone().into_iter().filter(|(name, _)| EngineFlags::has(name)));
    given
        .on_top_of(&values)
        .map_err(|cause| InputError::about(&file.path, format!("flags: {cause}")))
}
