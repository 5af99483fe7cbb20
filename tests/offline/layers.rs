//! The folders of `src` are layers, and imports point down only.

use std::{
    collections::BTreeMap,
    fs,
    iter::{self, Peekable},
    path::{Path, PathBuf},
    str::Chars,
};

use testbed::manifests::project_file;

/// From the top down. A file belongs to the first of these that it is in.
const LAYERS: [&str; 13] = [
    "cli/dispatch",
    "forecast",
    "compare",
    "webhook",
    "drain",
    "controller",
    "status",
    "cli",
    "k8s",
    "process",
    "engine",
    "policy",
    "model",
];

const PURE: [&str; 3] = ["engine", "policy", "model"];

/// What it takes to build a request other than a GET, and to send one.
const WRITES: [&str; 9] = [
    "PostParams",
    "PatchParams",
    "DeleteParams",
    "EvictParams",
    "Method::POST",
    "Method::PUT",
    "Method::PATCH",
    "Method::DELETE",
    "send_any_method",
];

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

/// The lines that are neither comments nor tests.
fn code_of(source: &str) -> Vec<&str> {
    let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|it| !it.trim_start().starts_with("//")).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Those of `words` that the code has.
fn found<'a>(source: &str, words: &[&'a str]) -> Vec<&'a str> {
    let code = code_of(source);
    let is_in = |word: &str, line: &str| {
        line.match_indices(word).any(|(at, _)| {
            let runs_on =
                word.ends_with(is_in_name) && line[at + word.len()..].starts_with(is_in_name);
            !line[..at].ends_with(is_in_name) && !runs_on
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

/// The paths from `crate` that the code names.
fn imports(source: &str) -> Vec<String> {
    let code = code_of(source).join("\n");
    let mut found = Vec::new();
    for (at, prefix) in code.match_indices("crate::") {
        collect_paths(&mut code[at + prefix.len()..].chars().peekable(), "", &mut found);
    }
    found
}

/// Reads one tree of a `use`, like `a::{b, c::d}`, into `a/b` and `a/c/d`.
fn collect_paths(text: &mut Peekable<Chars>, parent: &str, found: &mut Vec<String>) {
    while text.next_if(|it| it.is_whitespace()).is_some() {}
    if text.next_if_eq(&'{').is_some() {
        loop {
            collect_paths(text, parent, found);
            if text.find(|it| matches!(it, ',' | '}')) != Some(',') {
                return;
            }
        }
    }
    let name: String = iter::from_fn(|| text.next_if(|&it| is_in_name(it))).collect();
    if text.next_if_eq(&':').and(text.next_if_eq(&':')).is_some() {
        collect_paths(text, &format!("{parent}{name}/"), found);
    } else if !name.is_empty() {
        found.push(format!("{parent}{name}"));
    }
}

fn layer_of(path: &Path) -> Option<usize> {
    LAYERS.iter().position(|layer| path.starts_with(layer))
}

/// Each of the product's files, by its path in `src`, with its text.
fn product() -> Vec<(PathBuf, String)> {
    let root = project_file("src");
    let read = |file: PathBuf| {
        (file.strip_prefix(&root).unwrap().to_owned(), fs::read_to_string(&file).unwrap())
    };
    sources(&root).into_iter().map(read).collect()
}

#[test]
fn no_folder_imports_one_above_it_so_the_controller_uses_nothing_of_the_forecast() {
    for (file, source) in product().iter().filter(|(file, _)| file.components().count() > 1) {
        let own = layer_of(file).unwrap_or_else(|| panic!("{} is in no layer", file.display()));
        for import in imports(source) {
            let is_below = layer_of(import.as_ref()).is_some_and(|it| it >= own);
            assert!(is_below, "{} imports {import}", file.display());
        }
    }
}

#[test]
fn the_engine_the_policy_and_the_model_have_no_io_and_no_clock() {
    for folder in PURE {
        assert_none(folder, &IMPURE);
    }
}

#[test]
fn only_the_files_that_the_architecture_page_names_can_write_to_a_cluster() {
    let page = fs::read_to_string(project_file("docs/architecture.md")).unwrap();
    for (file, source) in product() {
        let is_plumbing =
            ["k8s/writes/mod.rs", "k8s/client/api.rs"].map(Path::new).contains(&&*file);
        let is_named =
            file.starts_with("k8s/writes") && page.contains(&format!("`{}`", file.display()));
        let writes = found(&source, &WRITES);
        assert!(writes.is_empty() || is_plumbing || is_named, "{} uses {writes:?}", file.display());
    }
}

#[test]
fn the_controller_cannot_reach_what_only_plan_and_compare_need() {
    for folder in ["controller", "drain", "k8s", "status"] {
        assert_none(folder, &["dry_run::", "DryRun"]);
    }
}

#[test]
fn no_two_types_share_a_name() {
    let mut homes = BTreeMap::new();
    for (file, source) in product() {
        for line in code_of(&source).into_iter().filter(|it| !it.starts_with(' ')) {
            let words = line.split(|c| !is_in_name(c));
            let name = words.skip_while(|it| !["struct", "enum", "type"].contains(it)).nth(1);
            if let Some(name) = name.filter(|it| it.starts_with(char::is_uppercase)) {
                let other = homes.insert(name.to_owned(), file.clone());
                assert_eq!(other, None, "{name} is in {} too", file.display());
            }
        }
    }
    assert!(homes.contains_key("Engine"));
}

#[test]
fn every_path_of_a_use_is_found() {
    let source = "use crate::{a::{self, B as C}, d};\n// crate::e\nfn f() { crate::g::h(); }";
    assert_eq!(imports(source), ["a/self", "a/B", "d", "g/h"]);
}

#[test]
fn an_import_is_found_however_it_is_written_and_a_comment_is_not() {
    let source = "// tokio\nuse std::{fs::File, time::Instant};\nfn kubelet() { Utc::now(); }";
    assert_eq!(found(source, &IMPURE), ["Instant", "Utc::now", "fs::"]);
}
