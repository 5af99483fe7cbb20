//! What a plan takes the controller to be like: as the flags say, or as the running one is.

use std::{path::Path, sync::Arc};

use crate::{
    cli::flags::ClusterFlags,
    forecast::{
        ForecastError,
        flags::AssumedFlags,
        plan::{Controller, RunningClocks},
    },
    model::text::counted,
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
    /// What `policy check` would say of the policy.
    pub warnings: Vec<String>,
    /// To the running controller, if it is to be asked.
    route: Option<Route>,
}

impl Assumptions {
    pub async fn of(flags: &AssumedFlags, cluster: &ClusterFlags) -> Result<Self, ForecastError> {
        let mut policy =
            flags.engine.policy.as_deref().map(policy_file::read_policy_or_values).transpose()?;
        let mut running = None;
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
            let theirs =
                flags.engine.on_top_of(&settings.flags).map_err(ForecastError::OtherVersion)?;
            running = Some((route, name, theirs));
        }
        let engine = running.as_ref().map_or(&flags.engine, |(_, _, theirs)| theirs);
        let rules = policy.as_ref().map(|it| counted(it.policy.written().len(), "rule"));
        let rules = rules.map_or("no policy".to_owned(), |it| format!("a policy of {it}"));
        let settings = format!("{}, other flags at their defaults, and {rules}", engine.summary());
        let sentence = match &running {
            Some((_, name, _)) => format!("Like {name}, with its clocks: {settings}."),
            None => format!("Assumed: {settings}. --like-controller asks the controller."),
        };
        let warnings = policy.as_ref().map(|it| it.warnings.clone()).unwrap_or_default();
        let controller = Controller {
            settings: engine.settings(),
            policy: policy.map_or_else(Arc::default, |it| it.policy),
            clocks: RunningClocks::default(),
            scope: None,
        };
        Ok(Self { controller, sentence, warnings, route: running.map(|(route, ..)| route) })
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
