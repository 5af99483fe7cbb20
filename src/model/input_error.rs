//! An error in a file that a user gave.

use std::{fmt, path::Path};

/// What is wrong with a file, and where.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub file: String,
    pub fault: Fault,
}

/// What is wrong, and on which line if that is known.
#[derive(Debug)]
pub struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    pub fn at(line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }
}

impl InputError {
    pub fn at(path: &Path, line: u64, cause: impl fmt::Display) -> Self {
        Self { file: name_of(path), fault: Fault::at(line.try_into().unwrap_or(usize::MAX), cause) }
    }

    /// An error about the whole of the file at `path`.
    pub fn about(path: &Path, cause: impl fmt::Display) -> Self {
        Self { file: name_of(path), fault: Fault { line: None, cause: cause.to_string() } }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.fault.cause),
            None => write!(f, "{}: {}", self.file, self.fault.cause),
        }
    }
}

pub fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What to call the file in a message.
pub fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".into() } else { path.display().to_string() }
}
