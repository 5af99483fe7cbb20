//! Runs `plan` and `fit` on files, with no cluster in reach.

use std::{fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;
use testbed::{
    controller::isolated,
    snapshots::{Printed, documents, printed},
};

use crate::binary;

/// The lines of standard error, but for the warning that most of these small snapshots get.
pub fn complaints(err: &str) -> Vec<&str> {
    err.lines().filter(|it| !it.starts_with("warning: cluster.yaml has no Pod")).collect()
}

/// A directory with a snapshot, `cluster.yaml`.
pub struct SnapshotDir(pub TempDir);

impl SnapshotDir {
    pub fn with(objects: &[Value]) -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        dir.write("cluster.yaml", documents(objects));
        dir
    }

    /// Adds `policy.yaml`, with these rules in flow style.
    #[must_use]
    pub fn with_rules(self, rules: &str) -> Self {
        self.write(
            "policy.yaml",
            format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rules}]}}"),
        );
        self
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = isolated(binary(), self.0.path());
        command.env("TAINT_EVICTOR_SNAPSHOT", "cluster.yaml").args(args.split_whitespace());
        command
    }

    pub fn run(&self, args: &str) -> Printed {
        printed(&mut self.command(args))
    }

    /// The `pods` of the JSON result.
    #[track_caller]
    pub fn pods(&self, args: &str) -> Vec<Value> {
        let Printed { code, out, err } = self.run(&format!("{args} -o json"));
        assert_eq!((code, complaints(&err)), (0, vec![]));
        serde_json::from_value(serde_json::from_str::<Value>(&out).unwrap()["pods"].take()).unwrap()
    }

    /// For each pod, the values at these JSON pointers with spaces between them.
    #[track_caller]
    pub fn rows(&self, args: &str, pointers: &[&str]) -> Vec<String> {
        let cell = |value: Option<&Value>| match value {
            Some(Value::String(text)) => text.clone(),
            None | Some(Value::Null) => "-".to_owned(),
            Some(other) => other.to_string(),
        };
        let row = |pod: &Value| {
            pointers.iter().map(|it| cell(pod.pointer(it))).collect::<Vec<_>>().join(" ")
        };
        self.pods(args).iter().map(row).collect()
    }

    /// Checks that it fails with this code, and with all these words in its one line.
    #[track_caller]
    pub fn refuses(&self, args: &str, want: i32, words: &[&str]) {
        let Printed { code, out, err } = self.run(args);
        assert_eq!((code, &*out, complaints(&err).len()), (want, "", 1), "{args}: {err}");
        assert!(words.iter().all(|it| err.contains(it)), "{args}: {err}");
    }
}
