//! A small batch of the differential test, and proof that it can fail.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::Result;
use tempfile::TempDir;
use testbed::{
    cargo::cargo,
    differential::{
        judge::{Class, Tally},
        play::Arena,
        timeline::Timeline,
    },
    manifests::project_file,
    process::run,
};

use crate::test_cluster::{binary, whole_machine};

/// Builds a copy of the controller in which `right` is replaced by `wrong` in one file.
fn plant(file: &str, right: &str, wrong: &str) -> Result<(TempDir, PathBuf)> {
    let copy = tempfile::tempdir()?;
    let parts = ["Cargo.toml", "Cargo.lock", "src"].map(project_file);
    run(Command::new("cp").arg("-R").args(parts).arg(copy.path()))?;
    let source = fs::read_to_string(copy.path().join(file))?;
    assert!(source.contains(right), "{file} no longer has {right}");
    fs::write(copy.path().join(file), source.replace(right, wrong))?;
    // As an example it gets the libraries that the tests have built, and a file name of its own.
    // With no library target, it cannot overwrite the real one.
    let (manifest, root) = (copy.path().join("Cargo.toml"), copy.path().join("src/planted.rs"));
    let targets = fs::read_to_string(&manifest)?
        .replace("[lib]", "[[example]]\nname = 'planted'\npath = 'src/planted.rs'");
    fs::write(manifest, targets)?;
    fs::rename(copy.path().join("src/lib.rs"), root)?;
    symlink(project_file("tests"), copy.path().join("tests"))?;
    let target = binary().ancestors().nth(2).unwrap();
    run(cargo("build").current_dir(&copy).args(["--example=planted", "--target-dir"]).arg(target))?;
    let planted = copy.path().join("planted");
    fs::copy(target.join("debug/examples/planted"), &planted)?;
    Ok((copy, planted))
}

#[tokio::test]
async fn every_difference_from_the_built_in_is_an_intended_one_and_planted_faults_are_not()
-> Result<()> {
    let _machine = whole_machine().await?;
    let timelines: Vec<_> = (0..60).map(Timeline::generate).collect();
    let (ours, theirs) = tokio::try_join!(Arena::of(binary()), Arena::of_the_built_in())?;
    let (our_results, their_results) =
        tokio::try_join!(ours.play(&timelines), theirs.play(&timelines))?;
    drop((ours, theirs));
    let mut tally = Tally::default();
    tally.add(&timelines, &our_results, &their_results);
    assert!(tally.unexplained.is_empty(), "{tally}");
    for class in [
        Class::BothRemovedIt,
        Class::SecondsEdited,
        Class::StricterTaintCame,
        Class::StricterTaintWent,
    ] {
        assert!(tally.count(class) > 0, "no {class:?}:\n{tally}");
    }

    // `Equal` ignores the value; a swap of the two outage taints restarts the clock.
    let matching = plant("src/model/tolerations.rs", "toleration.value == taint.value", "true")?;
    let clock =
        plant("src/model/node.rs", "self.is_outage() && taint_of(it).is_outage()", "false")?;
    let (matching, clock) = tokio::try_join!(Arena::of(&matching.1), Arena::of(&clock.1))?;
    let results: [_; 2] =
        tokio::try_join!(matching.play(&timelines), clock.play(&timelines))?.into();
    for faulty in results {
        let mut tally = Tally::default();
        tally.add(&timelines, &faulty, &their_results);
        println!("{tally}");
        assert!(tally.count(Class::Unexplained) > 0);
    }
    Ok(())
}
