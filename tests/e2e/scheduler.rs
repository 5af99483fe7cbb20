//! `fit`, against the real scheduler.

use anyhow::Result;
use testbed::placement::Trial;

use crate::stage::{binary, seat};

#[tokio::test]
async fn the_real_scheduler_agrees_on_random_clusters() -> Result<()> {
    let _seat = seat().await?;
    let mut trial = Trial::start(binary()).await?;
    for seed in 0..4 {
        trial.cluster(seed).await?;
    }
    let tally = trial.tally;
    assert!(
        tally.disagreements.is_empty() && tally.scored > 100 && tally.reasons.len() > 12,
        "{tally}"
    );
    Ok(())
}
