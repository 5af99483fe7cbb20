//! The real binary on files, and whatever else needs no control plane.

mod all_clear;
mod bundles;
mod draining;
mod explaining;
mod fitting;
mod forecasts;
mod installing;
mod layers;
mod manual;
mod planning;
mod policies;
mod reading;
mod releasing;
mod rendering;
mod replacing;
mod snapshot_dir;
mod starting;
mod sweeping;

use std::path::Path;

fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_taint-evictor"))
}
