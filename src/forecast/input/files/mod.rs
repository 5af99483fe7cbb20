//! Reads Kubernetes objects from YAML and JSON files, one at a time, so that no file is held whole.

mod json;
mod reader;
mod scalar;
mod sink;
mod yaml;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use self::{
    reader::{ReadProgress, TextReader},
    sink::{OtherData, Sink},
};
use super::fields::is_built_in;
use crate::model::{Fault, InputError, is_standard_input, name_of};

/// A snapshot of 150,000 pods has 2 GiB as JSON. This leaves room for `managedFields` and UTF-16.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// etcd stores no object of more than 1.5 MiB.
const MAX_OBJECT_BYTES: u64 = 16 << 20;
/// `serde_json` has the same.
const MAX_DEPTH: usize = 128;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const NO_FILE: &str = "it holds no .yaml, .yml or .json file";

/// How a support bundle names the file or the folder of each kind. An older one has the kind nowhere else.
const KINDS_BY_NAME: [(&str, &str); 16] = [
    ("namespaces", "Namespace"),
    ("nodes", "Node"),
    ("pods", "Pod"),
    ("pod-disruption-budgets", "PodDisruptionBudget"),
    ("deployments", "Deployment"),
    ("replicasets", "ReplicaSet"),
    ("statefulsets", "StatefulSet"),
    ("daemonsets", "DaemonSet"),
    ("jobs", "Job"),
    ("services", "Service"),
    ("pvcs", "PersistentVolumeClaim"),
    ("pvs", "PersistentVolume"),
    ("storage-classes", "StorageClass"),
    ("limitranges", "LimitRange"),
    ("resource-quota", "ResourceQuota"),
    ("priorityclasses", "PriorityClass"),
];

/// What a snapshot's directory had.
#[derive(Default)]
pub struct SnapshotFiles {
    /// Those with no Kubernetes object.
    pub others: Vec<PathBuf>,
    /// It has a `nodes.json` or the like, as a dump and a troubleshoot.sh bundle do.
    pub has_node_list: bool,
}

/// Takes an object and its kind, or says what is wrong with it.
pub type Take<'a> = &'a mut dyn FnMut(&str, Value) -> Result<(), String>;

/// Reads a file, standard input for `-`, or a directory's own YAML and JSON files, as `kubectl apply -f` does.
/// Returns the files in its subdirectories, which it passes over.
pub fn read_manifests(path: &Path, take: Take) -> Result<Vec<PathBuf>, InputError> {
    if !is_directory(path) {
        return read_file(path, OtherData::Refused, take).map(|_| Vec::new());
    }
    let (own, deeper): (Vec<_>, Vec<_>) =
        files_in(path, 1)?.into_iter().partition(|it| it.parent() == Some(path));
    if own.is_empty() {
        let below = if deeper.is_empty() { "" } else { ", and its subdirectories are not read" };
        return Err(InputError::about(path, format!("{NO_FILE}{below}")));
    }
    own.iter().try_for_each(|file| read_file(file, OtherData::Refused, take).map(drop))?;
    Ok(deeper)
}

/// Reads a file, standard input for `-`, or a directory's YAML and JSON files at any depth, the nearest
/// first. A support bundle has other data among those.
pub fn read_snapshot(path: &Path, take: Take) -> Result<SnapshotFiles, InputError> {
    if !is_directory(path) {
        return read_file(path, OtherData::Refused, take).map(|_| SnapshotFiles::default());
    }
    let (mut files, mut others) = (files_in(path, usize::MAX)?, Vec::new());
    if files.is_empty() {
        return Err(InputError::about(path, NO_FILE));
    }
    files.sort_by_key(|it| it.components().count());
    let has_node_list = files.iter().any(|it| it.file_stem().is_some_and(|it| it == "nodes"));
    for file in files {
        if !read_file(&file, OtherData::PassedOver, take)? {
            others.push(file);
        }
    }
    Ok(SnapshotFiles { others, has_node_list })
}

pub fn is_directory(path: &Path) -> bool {
    !is_standard_input(path) && path.is_dir()
}

/// In order of name. A directory that cannot be listed is an error down to `depth` levels.
fn files_in(directory: &Path, depth: usize) -> Result<Vec<PathBuf>, InputError> {
    let is_shown =
        |it: &DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(directory).sort_by_file_name().into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if is_yaml_or_json(entry.path()) => files.push(entry.into_path()),
            Err(error) if error.depth() < depth => return Err(InputError::about(directory, error)),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(files)
}

fn is_yaml_or_json(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) && !path.is_dir()
}

/// Returns whether it had an object, or a list of them, which may be empty.
fn read_file(path: &Path, other_data: OtherData, take: Take) -> Result<bool, InputError> {
    if is_standard_input(path) {
        return read_stream(path, io::stdin().lock(), other_data, take);
    }
    let about = |cause: io::Error| InputError::about(path, cause);
    if fs::metadata(path).map_err(about)?.len() > MAX_FILE_BYTES {
        return Err(InputError::about(path, reader::too_large()));
    }
    read_stream(path, File::open(path).map_err(about)?, other_data, take)
}

fn read_stream(
    path: &Path,
    bytes: impl Read,
    other_data: OtherData,
    take: Take,
) -> Result<bool, InputError> {
    let progress = ReadProgress::default();
    let (mut sink, mut source) = (
        Sink::new(take, &progress, other_data, kind_by_name(path)),
        TextReader::new(bytes, &progress),
    );
    let beginning = source.ahead().map_err(|cause| InputError::about(path, cause))?;
    let must_be_whole = other_data == OtherData::Refused
        || sink.kind_by_name.is_some()
        || begins_with_built_in_object(beginning);
    // What follows any JSON is read as YAML, which covers JSON documents with `---` between them.
    match json::read(&mut source, &mut sink).and_then(|()| yaml::read(source, &mut sink)) {
        Err(fault) if must_be_whole || sink.has_built_in_objects => {
            Err(InputError { file: name_of(path), fault })
        }
        Ok(()) | Err(_) => Ok(sink.has_objects),
    }
}

fn kind_by_name(file: &Path) -> Option<&'static str> {
    let file = path::absolute(file).ok()?;
    let folder = file.parent()?;
    let is_top = |it: &Path| it.ends_with("cluster-resources");
    let name = if is_top(folder) {
        file.file_stem()
    } else {
        folder.file_name().filter(|_| folder.parent().is_some_and(is_top))
    }?;
    KINDS_BY_NAME.iter().find(|it| name == it.0).map(|it| it.1)
}

/// A bundle's other files can be anything, and its redaction breaks the YAML of custom resources. But a file
/// of pods that is cut short must not pass for one of those.
fn begins_with_built_in_object(beginning: &[u8]) -> bool {
    let text = String::from_utf8_lossy(beginning);
    let mut words = text
        .split(|c: char| c.is_whitespace() || "\"':,{}".contains(c))
        .filter(|it| !it.is_empty());
    words.any(|it| it == "apiVersion") && words.next().is_none_or(is_built_in)
}
