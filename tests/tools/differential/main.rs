//! The long differential test against the built-in controller. `docs/guarantees.md` has its
//! results.

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{
    cargo::build_controller,
    differential::{judge::Tally, play::Arena, timeline::Timeline},
};

/// Each pair of control planes gets this many timelines, so that neither fills up.
const BATCH: usize = 500;

/// Plays random timelines against the built-in controller and against taint-evictor.
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value_t = 2000)]
    timelines: u64,
    /// The seed of the first timeline. To replay one, give its number and `--timelines 1`
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let binary = build_controller("differential")?;
    let timelines: Vec<_> =
        (flags.seed..flags.seed + flags.timelines).map(Timeline::generate).collect();
    if let [only] = &timelines[..] {
        only.history.iter().for_each(|state| println!("{state:?}"));
    }
    let mut tally = Tally::default();
    for batch in timelines.chunks(BATCH) {
        eprintln!("Playing {} timelines from number {}", batch.len(), batch[0].seed);
        let (ours, theirs) = tokio::try_join!(Arena::of(&binary), Arena::of_the_built_in())?;
        let (ours, theirs) = tokio::try_join!(ours.play(batch), theirs.play(batch))?;
        tally.add(batch, &ours, &theirs);
    }
    print!("{tally}");
    ensure!(tally.unexplained.is_empty(), "there are unexplained differences");
    println!("No unexplained difference in {} timelines.", timelines.len());
    Ok(())
}
