//! That the benchmark works. Its figures mean nothing at this size, and are not judged.

use anyhow::Result;
use testbed::{cargo::cargo, process::run};

use crate::test_cluster::{binary, seat};

#[tokio::test]
async fn a_tiny_run_of_the_benchmark_prints_a_figure_for_every_target() -> Result<()> {
    let _seat = seat().await?;
    let flags = ["--example=benchmark", "--", "--tiny", "--repeats=1", "--binary"];
    let output = String::from_utf8(run(cargo("run").args(flags).arg(binary()))?)?;
    let judged = output.lines().filter(|it| it.ends_with(": met") || it.ends_with(": MISSED"));
    assert!(judged.count() == 43 && !output.contains("NaN"), "{output}");
    Ok(())
}
