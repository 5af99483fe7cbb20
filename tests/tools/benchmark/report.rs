//! Prints each figure as the median over the repeats, with its least and its greatest.

use std::{fmt, fs, thread};

use anyhow::Result;

use crate::Bench;

/// One value for each repeat.
pub struct Samples(pub Vec<f64>);

/// What the median should be.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Samples {
    pub fn of<T>(repeats: &[T], pick: impl Fn(&T) -> f64) -> Self {
        Self(repeats.iter().map(pick).collect())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = [0, 50, 100].map(|rank| percentile(&self.0, rank));
        let digits = [10.0, 100.0].into_iter().filter(|&step| median.abs() < step).count();
        f.pad(&format!("{median:.digits$} ({least:.digits$} to {most:.digits$})"))
    }
}

impl Target {
    fn verdict(self, samples: &Samples) -> String {
        let median = percentile(&samples.0, 50);
        let (wanted, met) = match self {
            Self::None => return String::new(),
            Self::AtLeast(least) => (format!("at least {least}"), median >= least),
            Self::AtMost(most) => (format!("at most {most}"), median <= most),
        };
        format!("{wanted}: {}", if met { "met" } else { "MISSED" })
    }
}

/// By nearest rank. It is not a number if there are no values.
pub fn percentile(values: &[f64], rank: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * rank).div_ceil(100).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub async fn preamble(bench: &Bench) -> Result<()> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|it| it.strip_prefix("model name")?.split(": ").nth(1));
    let version = bench.plane.client.get("/version").await?;
    println!(
        "{} cores ({}), Kubernetes {}, {} build. As JSON, a pod has {} bytes and a node {}.",
        thread::available_parallelism()?,
        model.unwrap_or("model not known"),
        version["gitVersion"].as_str().unwrap_or_default(),
        if cfg!(debug_assertions) { "DEBUG" } else { "release" },
        bench.fleet.pod.json_bytes,
        bench.fleet.node.json_bytes,
    );
    println!("Each figure is the median of {} repeats, then their range.\n", bench.repeats);
    row(["", "the other", "taint-evictor", "the other ÷ taint-evictor", "target"]);
    Ok(())
}

pub fn heading(title: &str) {
    println!("\n{title}");
}

/// Prints both sides, and the ratio within each repeat.
pub fn ratio(name: &str, other: &Samples, ours: &Samples, target: Target) {
    let ratios = Samples(other.0.iter().zip(&ours.0).map(|(other, ours)| other / ours).collect());
    let [other, ours, shown] = [other, ours, &ratios].map(ToString::to_string);
    row([name, &other, &ours, &shown, &target.verdict(&ratios)]);
}

/// Prints a figure that has no counterpart.
pub fn figure(name: &str, ours: &Samples, target: Target) {
    row([name, "", &ours.to_string(), "", &target.verdict(ours)]);
}

fn row([name, other, ours, ratio, verdict]: [&str; 5]) {
    println!("{}", format!("  {name:<52}{other:<24}{ours:<24}{ratio:<27}{verdict}").trim_end());
}
