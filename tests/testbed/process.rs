//! Child processes that cannot outlive their parent.

use std::{
    fs::{self, File},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::wait_for;

/// A running program, killed when this is dropped.
pub struct Process {
    child: Child,
    /// Kills `child` when its standard input closes, as it does even if this process gets SIGKILL.
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output appended to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        Self::start_with_own_output(command.stdout(file.try_clone()?).stderr(file), log)
    }

    /// Starts `command` in a process group of its own, so that Ctrl-C reaches only the parent.
    pub fn start_with_own_output(command: &mut Command, log: &Path) -> Result<Self> {
        let child = command.stdin(Stdio::null()).process_group(0).spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let watchdog = Command::new("sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let log = log.to_owned();
        Ok(Self { child, watchdog, log })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn memory_mib(&self, field: &str) -> Result<f64> {
        memory_mib(self.id(), field)
    }

    pub fn sockets(&self) -> Result<usize> {
        let files = fs::read_dir(format!("/proc/{}/fd", self.id()))?;
        let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        Ok(targets.filter(|it| it.to_string_lossy().starts_with("socket:")).count())
    }

    /// The CPU time of the threads that it has now.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id()))?;
        let stats = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        let nanos = stats.filter_map(|stat| stat.split(' ').next()?.parse::<f64>().ok());
        Ok(nanos.sum::<f64>() / 1e9)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The end of its log.
    pub fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// Fails, with the end of its log, if it has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        let ended = self.ended()?;
        ensure!(
            ended.is_none(),
            "{} ended ({ended:?}):\n{}",
            self.log.display(),
            self.last_words()
        );
        Ok(())
    }

    pub async fn exit(&mut self) -> Result<ExitStatus> {
        wait_for("a process to end", async || self.ended()).await
    }

    fn ended(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // Its ID is free for another process now.
            self.watchdog.kill()?;
        }
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for process in [&mut self.watchdog, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// A field of `/proc/PID/status`: `VmRSS` for the present memory, `VmHWM` for the peak.
pub fn memory_mib(id: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let mut words = status.split_whitespace().skip_while(|word| !word.starts_with(field));
    Ok(words.nth(1).context("no such field")?.parse::<f64>()? / 1024.0)
}

/// Runs `command` to its end, and returns what it printed.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(output.stdout)
}

/// Loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut ports = [0; N];
    let mut held = Vec::new();
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
