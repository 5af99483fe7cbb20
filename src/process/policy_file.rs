//! Reads the policy file from the disk.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::{
    model::InputError,
    policy::{MAX_FILE_BYTES, PolicyFile},
};

pub fn read(path: &Path) -> Result<PolicyFile, InputError> {
    PolicyFile::parse(path, read_bytes(path).map_err(|cause| InputError::about(path, cause))?)
}

/// For the commands that only ask about the rules, and so also take them from the Helm chart's values.
pub fn read_policy_or_values(path: &Path) -> Result<PolicyFile, InputError> {
    let bytes = read_bytes(path).map_err(|cause| InputError::about(path, cause))?;
    PolicyFile::parse_policy_or_values(path, bytes)
}

/// Enough of the file to tell whether it is within the limit.
pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
