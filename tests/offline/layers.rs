//! The folders of `src` are layers, and imports point down only.

use std::{
    fs,
    path::{Path, PathBuf},
};

use testbed::manifests::project_file;

/// From the top down.
const LAYERS: [&str; 5] = ["commands", "cli", "k8s", "process", "domain"];

/// What gives away I/O or a clock.
const IMPURE: [&str; 17] = [
    "tokio",
    "kube",
    "k8s_openapi",
    "axum",
    "hyper",
    "http",
    "prometheus",
    "tracing",
    "Instant",
    "SystemTime",
    "Utc::now",
    "Local::now",
    "io::",
    "fs::",
    "net::",
    "env::",
    "thread::",
];

/// The product's files under `dir`. Tests may use anything.
fn sources(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|it| it.unwrap().path());
    let paths =
        paths.filter(|it| it.file_stem().is_some_and(|it| it != "tests" && it != "simulation"));
    paths.flat_map(|it| if it.is_dir() { sources(&it) } else { vec![it] }).collect()
}

/// Those of `words` that the code has, outside its comments and its tests.
fn found<'a>(source: &str, words: &[&'a str]) -> Vec<&'a str> {
    let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code: Vec<_> = lines.filter(|it| !it.trim_start().starts_with("//")).collect();
    let is_in = |word: &str, line: &str| {
        line.match_indices(word).any(|(at, _)| {
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let runs_on = word.ends_with(is_name) && line[at + word.len()..].starts_with(is_name);
            !line[..at].ends_with(is_name) && !runs_on
        })
    };
    words.iter().copied().filter(|word| code.iter().any(|line| is_in(word, line))).collect()
}

#[track_caller]
fn assert_none(folder: &str, words: &[&str]) {
    let files = sources(&project_file("src").join(folder));
    assert!(!files.is_empty(), "{folder}");
    for file in files {
        let found = found(&fs::read_to_string(&file).unwrap(), words);
        assert!(found.is_empty(), "{} uses {found:?}", file.display());
    }
}

#[test]
fn no_layer_imports_one_above_it() {
    let paths = LAYERS.map(|layer| format!("{layer}::"));
    for (depth, layer) in LAYERS.iter().enumerate() {
        assert_none(layer, &paths[..depth].iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn the_domain_has_no_io_and_no_clock() {
    assert_none("domain", &IMPURE);
}

#[test]
fn neither_the_metrics_nor_the_watches_know_the_comparison() {
    for layer in ["k8s", "process"] {
        assert_none(layer, &["comparison::"]);
    }
}

#[test]
fn an_import_is_found_however_it_is_written_and_a_comment_is_not() {
    let source = "// tokio\nuse std::{fs::File, time::Instant};\nfn kubelet() { Utc::now(); }";
    assert_eq!(found(source, &IMPURE), ["Instant", "Utc::now", "fs::"]);
}
