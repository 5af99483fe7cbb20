//! `taint-evictor policy check`.

use std::{error::Error, io::Write, path::Path};

use super::output;
use crate::{
    model::text::{counted, one_line},
    process::policy_file,
};

pub fn check(path: &Path) -> Result<(), Box<dyn Error>> {
    let file = policy_file::read_policy_or_values(path)?;
    for warning in &file.warnings {
        output::warn(warning);
    }
    let rules = counted(file.policy.written().len(), "rule");
    output::print_with(|out| {
        writeln!(out, "{}: valid, with {rules}.", one_line(&path.to_string_lossy()))?;
        if let Some(rule) = file.policy.replacer() {
            writeln!(
                out,
                "Rule {:?} needs the RBAC permissions of manifests/components/replace-first, which the chart adds by itself.",
                rule.name
            )?;
        }
        file.policy.reader_of_namespaces().map_or(Ok(()), |rule| {
            writeln!(
                out,
                "Rule {:?} needs the RBAC permission to list and watch namespaces.",
                rule.name
            )
        })
    })?;
    Ok(())
}
