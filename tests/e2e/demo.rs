//! The README's demo.

use std::{fs, path::Path};

use anyhow::Result;
use rustix::process::Signal;
use tempfile::TempDir;
use testbed::{
    cargo::cargo,
    client::Client,
    process::{Process, run},
    wait_for, wait_until,
};

use crate::test_cluster::seat;

/// The demo, with all its files in a directory of its own.
struct Demo {
    process: Process,
    scratch: TempDir,
    _log: TempDir,
}

impl Demo {
    fn start(flags: &[&str]) -> Result<Self> {
        // Building may take longer than anything is waited for.
        run(cargo("build").args(["--bin=taint-evictor", "--example=demo"]))?;
        let (scratch, log) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let mut command = cargo("run");
        command.env("TMPDIR", scratch.path()).args(["--example", "demo", "--"]).args(flags);
        let process = Process::start(&mut command, &log.path().join("demo.log"))?;
        Ok(Self { process, scratch, _log: log })
    }

    /// Waits for a line that holds `text`, and returns what follows it.
    async fn says(&mut self, text: &str) -> Result<String> {
        wait_for(text, async || {
            self.process.ensure_running()?;
            Ok(self
                .process
                .log()
                .lines()
                .find_map(|line| Some(line.split_once(text)?.1.to_owned())))
        })
        .await
    }

    /// How many processes run in the demo's directory.
    fn processes(&self) -> Result<usize> {
        let directories = fs::read_dir("/proc")?
            .filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
        Ok(directories.filter(|cwd| cwd.starts_with(&self.scratch)).count())
    }

    fn leftovers(&self) -> Result<(usize, usize)> {
        Ok((self.processes()?, fs::read_dir(&self.scratch)?.count()))
    }
}

#[tokio::test]
async fn the_demo_shows_no_downtime_and_six_other_fates_and_leaves_nothing_behind() -> Result<()> {
    let _seat = seat().await?;
    let mut demo = Demo::start(&[])?;
    let status = demo.process.exit().await?;
    let output = demo.process.log();
    assert!(status.success(), "{output}");
    for line in [
        "Its replacement was Ready on node-1 first.",
        "It belongs to a DaemonSet.",
        "It is safe to reboot.",
        "Through the drain, the Service web had at least 1 ready endpoint.",
        "7 pods on 1 node: 6 to leave (1 held), 1 to stay.",
        "1 replaced first.",
        "is Ready on node node-2 (policy rule no-downtime)",
        "web-…       Evicted",
        "never had fewer than 1 ready endpoint",
        "plain       Evicted",
        "noschedule  Evicted",
        "timed       Will be evicted",
        "timed       Evicted",
        "held by PodDisruptionBudget guard",
        "guarded     Deleted",
        "longer than pdbTimeout (policy rule maintenance)",
        "job         Evicted from node node-1 because of taint maintenance=true:NoExecute (policy rule batch)",
        "taint_eviction_controller_pod_deletions_total 6",
    ] {
        assert!(output.contains(line), "{line}: {output}");
    }
    assert!(output.lines().any(|it| it.split_whitespace().eq(["unlimited", "node-1"])), "{output}");
    assert_eq!(demo.leftovers()?, (0, 0));
    Ok(())
}

#[tokio::test]
async fn a_kept_demo_has_a_working_kubeconfig_and_ends_on_ctrl_c() -> Result<()> {
    let _seat = seat().await?;
    let mut demo = Demo::start(&["--keep"])?;
    let client =
        Client::from_kubeconfig(Path::new(&demo.says("export KUBECONFIG=").await?)).await?;
    assert!(!client.is_terminating("plain-2").await?);
    assert_eq!(demo.processes()?, 5);
    demo.process.signal(Signal::INT)?;
    assert!(demo.process.exit().await?.success());
    assert_eq!(demo.leftovers()?, (0, 0));
    Ok(())
}

#[tokio::test]
async fn even_sigkill_leaves_no_process_running() -> Result<()> {
    let _seat = seat().await?;
    let mut demo = Demo::start(&[])?;
    demo.says("Timeline").await?;
    demo.process.signal(Signal::KILL)?;
    wait_until("the processes to end", async || Ok(demo.processes()? == 0)).await
}
