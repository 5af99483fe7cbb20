//! Runs the real `taint-evictor` binary.

use std::{
    path::Path,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::Value;

use super::{client::Client, process::Process, wait_for, wait_until};

/// A running `taint-evictor run`, which logs as JSON.
pub struct Controller {
    pub process: Process,
    /// Where it serves its metrics and probes.
    pub address: String,
    pub admin: Client,
    /// Whether the end of its log is printed when it is dropped.
    pub(crate) prints_log: bool,
}

/// The binary with an empty environment, so that it can find no cluster but the one it is given.
pub fn isolated(binary: &Path, home: &Path) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().env("HOME", home).current_dir(home);
    command
}

impl Controller {
    /// Starts `command`, a `run`, with its log in `dir`. It need not be ready yet on return.
    pub async fn start(command: &mut Command, dir: &Path) -> Result<Self> {
        command.env("TAINT_EVICTOR_LISTEN", "127.0.0.1:0").env("TAINT_EVICTOR_LOG_FORMAT", "json");
        let log = dir.join(format!("taint-evictor-{:x}.log", fastrand::u32(..)));
        let mut process = Process::start(command, &log)?;
        let address = wait_for("the controller to listen", async || {
            process.ensure_running()?;
            Ok(lines(&process).iter().find_map(|line| Some(line["listen"].as_str()?.to_owned())))
        })
        .await?;
        let admin = Client::plain(&address)?;
        Ok(Self { process, address, admin, prints_log: true })
    }

    pub async fn is_ready(&self) -> Result<bool> {
        Ok(self.admin.fetch("/readyz").await?.0.is_success())
    }

    pub async fn ready(self) -> Result<Self> {
        self.wait_for_readiness(true).await?;
        Ok(self)
    }

    pub async fn wait_for_readiness(&self, want: bool) -> Result<()> {
        let what = format!("readiness to be {want}");
        wait_until(&what, async || Ok(self.is_ready().await? == want))
            .await
            .with_context(|| self.process.last_words())
    }

    pub async fn metrics(&self) -> Result<String> {
        Ok(self.admin.fetch("/metrics").await?.1)
    }

    /// The value of one series, written as in a scrape: `name{label="value"}`.
    pub async fn metric(&self, series: &str) -> Result<Option<f64>> {
        let value = |line: &str| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok();
        Ok(self.metrics().await?.lines().find_map(value))
    }

    pub async fn wait_for_metric(&self, series: &str, want: u32) -> Result<()> {
        let what = format!("{series} to be {want}");
        let reached =
            wait_until(&what, async || Ok(self.metric(series).await? == Some(want.into())));
        let (reached, value) = (reached.await, self.metric(series).await.ok().flatten());
        reached.with_context(|| format!("it is {value:?}\n{}", self.process.last_words()))
    }

    pub fn log(&self) -> Vec<Value> {
        lines(&self.process)
    }

    /// Waits for a log line that holds `text`.
    pub async fn logged(&self, text: &str) -> Result<Value> {
        let find = async || Ok(self.log().into_iter().find(|line| line.to_string().contains(text)));
        wait_for(text, find).await.with_context(|| self.process.last_words())
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.process.signal(Signal::TERM)?;
        self.process.exit().await
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if self.prints_log {
            // The harness shows this only if the test fails.
            println!("--- the controller's log ended with:\n{}", self.process.last_words());
        }
    }
}

fn lines(process: &Process) -> Vec<Value> {
    process.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
