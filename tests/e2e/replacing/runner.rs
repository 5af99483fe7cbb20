//! Runs many scenarios on one control plane, so that they share its start and their waits.

use std::panic::AssertUnwindSafe;

use anyhow::{Result, ensure};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use testbed::{secs, wait_until};

/// The argument of [`run_all`], with each scenario named as it is written.
macro_rules! scenarios {
    ($($scenario:expr),* $(,)?) => {
        vec![$((stringify!($scenario), futures::FutureExt::boxed_local($scenario))),*]
    };
}
pub(super) use scenarios;

/// [`wait_until`] at a pace at which twenty scenarios do not keep the API server busy.
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    wait_until(what, async || {
        let holds = check().await?;
        if !holds {
            tokio::time::sleep(secs(0.2)).await;
        }
        Ok(holds)
    })
    .await
}

/// Runs the scenarios at the same time, each to its end whatever becomes of the others. The error
/// names every one that failed.
pub async fn run_all(scenarios: Vec<(&str, LocalBoxFuture<'_, Result<()>>)>) -> Result<()> {
    let runs = scenarios.into_iter().map(async |(name, scenario)| {
        match AssertUnwindSafe(scenario).catch_unwind().await {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(format!("{name}: {error:#}")),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map_or("it panicked", String::as_str);
                Some(format!("{name}: {message}"))
            }
        }
    });
    let failures: Vec<String> = join_all(runs).await.into_iter().flatten().collect();
    ensure!(failures.is_empty(), "these scenarios failed:\n{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn a_scenario_that_fails_or_panics_hides_no_other() {
    let panics = async {
        assert_eq!("this", "that", "planted");
        Ok(())
    };
    let fails_later = async {
        tokio::task::yield_now().await;
        anyhow::bail!("gave up")
    };
    let scenarios = vec![
        ("first", panics.boxed_local()),
        ("second", async { Ok(()) }.boxed_local()),
        ("third", fails_later.boxed_local()),
    ];
    let report = run_all(scenarios).await.unwrap_err().to_string();
    assert!(report.contains("first: ") && report.contains("planted"), "{report}");
    assert!(report.contains("third: gave up") && !report.contains("second"), "{report}");
}
