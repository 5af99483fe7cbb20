//! `fit` and `plan` on random clusters, against the real scheduler and controllers.

use anyhow::Result;
use testbed::{outcomes, placement::Trial};

use crate::test_cluster::{binary, seat};

#[tokio::test]
async fn the_real_scheduler_agrees_on_random_clusters() -> Result<()> {
    let _seat = seat().await?;
    let mut trial = Trial::start(binary()).await?;
    for seed in 0..4 {
        trial.cluster(seed).await?;
    }
    let tally = trial.tally;
    assert!(
        tally.disagreements.is_empty()
            && tally.open < 10
            && tally.scored > 80
            && tally.with_claims > 120
            && tally.reasons.len() > 18,
        "{tally}"
    );
    Ok(())
}

#[tokio::test]
async fn what_the_real_controllers_do_in_random_clusters_is_what_was_planned() -> Result<()> {
    let (_seat, mut tally) = (seat().await?, outcomes::Tally::default());
    tally.batch(binary(), 0..8).await?;
    assert!(tally.is_sound() && tally.fates.len() > 12 && tally.checks.len() > 3, "{tally}");
    Ok(())
}
