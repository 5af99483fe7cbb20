//! Reads Kubernetes objects from YAML and JSON files, one at a time, so that no file is held whole.

mod json;
mod reader;
mod scalar;
mod yaml;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use serde_json::{Map, Value};
use walkdir::{DirEntry, WalkDir};

use self::reader::{ReadProgress, TextReader};
use crate::model::{Fault, InputError, is_standard_input, name_of};

/// A snapshot of 150,000 pods has 2 GiB as JSON. This leaves room for `managedFields` and UTF-16.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// etcd stores no object of more than 1.5 MiB.
const MAX_OBJECT_BYTES: u64 = 16 << 20;
/// `serde_json` has the same.
const MAX_DEPTH: usize = 128;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Takes an object and its kind, or says what is wrong with it.
pub type Take<'a> = &'a mut dyn FnMut(&str, Value) -> Result<(), String>;

/// Reads a file, standard input for `-`, or a directory's YAML and JSON files in order of name, down to
/// `depth` levels. Returns how many such files were deeper.
pub fn read(path: &Path, depth: usize, take: Take) -> Result<usize, InputError> {
    if is_standard_input(path) {
        read_stream(path, io::stdin().lock(), take)?;
        return Ok(0);
    } else if !path.is_dir() {
        return read_file(path, take).map(|()| 0);
    }
    let mut files = Vec::new();
    let mut deeper = 0;
    let is_shown =
        |it: &DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) if !has_objects(entry.path()) => {}
            Ok(entry) if entry.depth() > depth => deeper += 1,
            Ok(entry) => files.push(entry.into_path()),
            Err(error) if error.depth() < depth => return Err(InputError::about(path, error)),
            Err(_) => {}
        }
    }
    if files.is_empty() {
        let below = if deeper > 0 { ", and its subdirectories are not read" } else { "" };
        return Err(InputError::about(
            path,
            format!("it holds no .yaml, .yml or .json file{below}"),
        ));
    }
    files.iter().try_for_each(|file| read_file(file, take))?;
    Ok(deeper)
}

fn read_file(path: &Path, take: Take) -> Result<(), InputError> {
    let about = |cause: io::Error| InputError::about(path, cause);
    if fs::metadata(path).map_err(about)?.len() > MAX_FILE_BYTES {
        return Err(InputError::about(path, reader::too_large()));
    }
    read_stream(path, File::open(path).map_err(about)?, take)
}

fn has_objects(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) && !path.is_dir()
}

fn read_stream(path: &Path, bytes: impl Read, take: Take) -> Result<(), InputError> {
    let (progress, file) = (ReadProgress::default(), name_of(path));
    let mut sink = Sink { take, progress: &progress, kindless: Vec::new() };
    let mut source = TextReader::new(bytes, &progress);
    // What follows any JSON is read as YAML, which covers JSON documents with `---` between them.
    let result = json::read(&mut source, &mut sink).and_then(|()| yaml::read(source, &mut sink));
    result.map_err(|fault| InputError { file, fault })
}

/// Receives the documents and the items of lists from either parser.
struct Sink<'a> {
    take: Take<'a>,
    progress: &'a ReadProgress,
    /// The items that wait for their list's kind, each with its line. As text they take the least memory.
    kindless: Vec<(usize, String)>,
}

impl Sink<'_> {
    /// Takes a document that begins on `line`. If `was_list`, its items have been handed over.
    fn document(&mut self, line: usize, value: Value, was_list: bool) -> Result<(), Fault> {
        match value.get("kind") {
            // kubectl writes the kind after the items.
            None if was_list => {
                Err(Fault::at(line, "this list has no kind; is the file cut short?"))
            }
            _ if was_list => {
                std::mem::take(&mut self.kindless).into_iter().try_for_each(|(line, text)| {
                    let item =
                        serde_json::from_str(&text).map_err(|error| Fault::at(line, error))?;
                    self.object(line, item, kind_of_items(value.get("kind")))
                })
            }
            _ => self.object(line, value, None),
        }
    }

    /// Takes an item of a list, whose other fields so far are `list`.
    fn item(&mut self, line: usize, value: Value, list: &Map<String, Value>) -> Result<(), Fault> {
        if !list.contains_key("kind")
            && value.is_object()
            && value.get("kind").is_none_or(Value::is_null)
        {
            self.progress.object_ended();
            self.kindless.push((line, value.to_string()));
            return Ok(());
        }
        self.object(line, value, kind_of_items(list.get("kind")))
    }

    fn object(&mut self, line: usize, mut value: Value, kind: Option<&str>) -> Result<(), Fault> {
        self.progress.object_ended();

        let fields = match &mut value {
            Value::Null => return Ok(()),
            Value::Object(fields) if fields.is_empty() => return Ok(()),
            Value::Object(fields) => fields,
            _ => return Err(Fault::at(line, "expected a Kubernetes object, with a kind")),
        };
        match fields.remove("items") {
            Some(Value::Array(items)) => {
                let kind = kind_of_items(fields.get("kind"));
                return items.into_iter().try_for_each(|item| self.object(line, item, kind));
            }
            // That is how Go writes an empty list.
            Some(Value::Null) => return Ok(()),
            _ => {}
        }
        let kind = fields.get("kind").and_then(Value::as_str).or(kind).map(str::to_owned);
        let kind = kind.ok_or_else(|| Fault::at(line, "this object has no kind"))?;
        (self.take)(&kind, value).map_err(|cause| Fault::at(line, cause))
    }
}

/// The API server leaves the kind out of the items of a `PodList`.
fn kind_of_items(of_list: Option<&Value>) -> Option<&str> {
    of_list?.as_str()?.strip_suffix("List").filter(|it| !it.is_empty())
}
