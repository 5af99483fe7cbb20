//! Flags and kubeconfigs that `run` cannot start with.

use std::{
    net::{SocketAddr, TcpListener},
    path::Path,
    process::Command,
};

use anyhow::Result;
use serde_json::json;
use testbed::{control_plane::write_kubeconfig, controller::isolated, process::run};

use crate::binary;

/// One that is good, and several that are not.
fn write_kubeconfigs(dir: &Path, address: SocketAddr) -> Result<()> {
    let cluster = &json!({"server": format!("http://{address}")});
    let plugin = |command| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command}});
    for (name, user) in [
        ("good", json!({})),
        ("no-plugin", plugin("/no/such/plugin")),
        ("bad-plugin", plugin("/bin/false")),
        ("no-token", json!({"tokenFile": "/no/such/token"})),
    ] {
        std::fs::rename(write_kubeconfig(dir, cluster, &user)?, dir.join(name))?;
    }
    let no_scheme = write_kubeconfig(dir, &json!({"server": address}), &json!({}))?;
    std::fs::rename(no_scheme, dir.join("no-scheme"))?;
    // Without extensions, `openssl x509` makes version 1; from 3.2 on, only if it is told to.
    let script = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=old -keyout v1.key -out v1.csr
        openssl req -x509 -x509v1 -key v1.key -in v1.csr -out v1.crt || openssl x509 -req -signkey v1.key -in v1.csr -out v1.crt";
    run(Command::new("sh").current_dir(dir).args(["-ec", script]))?;
    let old = json!({"client-certificate": "v1.crt", "client-key": "v1.key"});
    std::fs::rename(
        write_kubeconfig(
            dir,
            &json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true}),
            &old,
        )?,
        dir.join("v1"),
    )?;
    std::fs::write(dir.join("broken"), "users:\n- name: [\n  token: SECRET\n")?;
    std::fs::write(dir.join("empty"), "")?;
    Ok(())
}

#[test]
fn bad_input_gets_one_line_that_names_the_cause() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?;
    write_kubeconfigs(dir.path(), address)?;

    for (args, code, cause) in [
        ("--kubeconfig good --pdb-timeout soon", 2, "'soon' for '--pdb-timeout"),
        ("--kubeconfig good --on-restart forget", 2, "resume, reset"),
        ("--kubeconfig good --max-concurrent-removals 0", 2, "--max-concurrent-removals"),
        ("--kubeconfig good --default-not-ready-toleration-seconds -1", 2, "0 or more"),
        ("--kubeconfig good --listen 8080", 2, "like 127.0.0.1:8080"),
        ("--kubeconfig good --pdb-timeot 1s", 2, "--pdb-timeout"),
        (
            "--kubeconfig good --leader-elect-lease-duration 10s",
            2,
            "longer than --leader-elect-renew-deadline",
        ),
        ("--kubeconfig good --leader-elect-resource-namespace A/b", 2, "lower-case"),
        ("--kubeconfig missing", 1, "kubeconfig missing: No such file"),
        ("--kubeconfig .", 1, "Is a directory"),
        ("--kubeconfig broken", 1, "kubeconfig broken: failed to parse"),
        ("--kubeconfig empty", 1, "kubeconfig empty: it has no contexts"),
        ("--kubeconfig good --context other", 1, r#"no context "other", only ["testbed"]"#),
        ("--kubeconfig no-scheme", 1, "must begin with https://"),
        ("--kubeconfig v1", 1, "X.509 version 1"),
        ("--kubeconfig no-plugin", 1, "/no/such/plugin"),
        ("--kubeconfig bad-plugin", 1, "\"/bin/false\" failed"),
        ("--kubeconfig no-token", 1, "/no/such/token"),
        (
            &format!("--kubeconfig good --listen {address}"),
            1,
            &format!("{address}: Address already in use"),
        ),
        ("--kubeconfig missing --log-format json", 1, r#""level":"ERROR""#),
    ] {
        let output = isolated(binary(), dir.path()).arg("run").args(args.split(' ')).output()?;
        let said = String::from_utf8(output.stderr)?;
        assert_eq!((output.status.code(), said.lines().count()), (Some(code), 1), "{args}: {said}");
        assert!(said.contains(cause) && !said.contains("SECRET"), "{args}: {said}");
    }
    Ok(())
}
