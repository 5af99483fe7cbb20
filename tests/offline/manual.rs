//! The manual's links lead somewhere, and its examples are what the binary prints.

use std::{
    fs,
    path::{Path, PathBuf},
};

use testbed::{controller::isolated, manifests::project_file, snapshots::printed};
use walkdir::WalkDir;

use crate::binary;

/// Each text file at or under these paths of the project.
fn files(paths: &[&str]) -> Vec<(PathBuf, String)> {
    let entries = paths.iter().flat_map(|it| WalkDir::new(project_file(it))).map(Result::unwrap);
    entries
        .filter_map(|it| Some((it.path().to_owned(), fs::read_to_string(it.path()).ok()?)))
        .collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = files(&["README.md", "CONTRIBUTING.md", "docs"]);
    pages.retain(|(path, _)| path.extension().is_some_and(|it| it == "md"));
    pages
}

/// Without its blocks of code.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !(c.is_alphanumeric() || "-_".contains(c)), "")
    };
    prose(page).lines().filter(|it| it.starts_with('#')).map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').map_or((link, None), |it| (it.0, Some(it.1)));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has = |anchor| {
        fs::read_to_string(&target).is_ok_and(|it| anchors(&it).iter().any(|it| it == anchor))
    };
    target.exists() && anchor.is_none_or(has)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut links, mut broken) = (0, Vec::new());
    for (path, page) in pages() {
        for link in prose(&page).split("](").skip(1).filter_map(|it| it.split(')').next()) {
            links += 1;
            broken.extend(
                (!leads_somewhere(&path, link)).then(|| format!("{}: {link}", path.display())),
            );
        }
    }
    assert!(broken.is_empty() && links > 50, "{broken:#?}");
    let readme = project_file("README.md");
    assert!(
        ["gone.md", "#gone", "docs/policy.md#gone"].iter().all(|it| !leads_somewhere(&readme, it))
    );
}

#[test]
fn every_page_that_a_message_a_manifest_or_a_comment_names_is_there() {
    let mut named = 0;
    for (path, text) in
        files(&["src", "manifests", "release", ".github", "tests/kubelet", "tests/tools"])
    {
        let words = text.split(|c: char| !(c.is_alphanumeric() || "/-.".contains(c)));
        for page in words.filter_map(|it| Some(it[it.find("docs/")?..].trim_end_matches('.'))) {
            named += 1;
            assert!(project_file(page).exists(), "{} names {page}", path.display());
        }
    }
    assert!(named > 10);
}

#[test]
fn the_worked_examples_are_what_it_prints() {
    let pages: String = pages().into_iter().map(|(_, page)| page).collect();
    let examples: Vec<_> = pages.split("```console\n$ taint-evictor ").skip(1).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let (args, shown) = example.split("```").next().unwrap().split_once('\n').unwrap();
        let mut command = isolated(binary(), &project_file("docs/examples"));
        assert_eq!(printed(command.args(args.split(' '))).out, shown);
    }
}
