//! The scripts that make a release's files.

use std::{env, fs, path::Path, process::Command};

use anyhow::Result;
use testbed::{
    binaries::program,
    controller::isolated,
    download::sha256,
    manifests::{helm, project_file},
    objects::yaml,
    process::run,
    snapshots::{Printed, printed},
    tools,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn script(dir: &Path, name: &str, args: &[&str]) -> Result<Printed> {
    let path = format!("{}:{}", tools::helm()?.with_file_name("").display(), env::var("PATH")?);
    Ok(printed(isolated(&project_file("release").join(name), dir).env("PATH", path).args(args)))
}

#[test]
fn only_the_tag_that_every_file_agrees_with_is_released() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let right = script(dir.path(), "version", &[&format!("v{VERSION}")])?;
    assert_eq!((right.code, right.out.trim()), (0, VERSION), "{}", right.err);
    let wrong = script(dir.path(), "version", &["v9.9.9"])?;
    assert!(wrong.code == 1 && wrong.err.contains("Cargo.toml has no line"), "{}", wrong.err);
    Ok(())
}

#[test]
fn the_krew_manifest_and_the_checksums_describe_a_plugin_and_a_chart_that_work() -> Result<()> {
    let home = tempfile::tempdir()?;
    let (dir, dist) = (home.path(), home.path().join("dist"));
    let index = || script(dir, "index", &["https://example.com/a/b", "v1.2.3", "dist"]);
    assert_eq!(script(dir, "pack-chart", &["example.com/a/b", "dist"])?.code, 0);
    for platform in ["darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64"] {
        assert_eq!(index()?.code, 1, "a platform is missing");
        fs::write(dir.join("binary"), format!("#!/bin/sh\necho {platform} \"$@\""))?;
        assert_eq!(script(dir, "pack-plugin", &["binary", platform, "dist"])?.code, 0);
    }
    assert_eq!((index()?.code, index()?.code), (0, 0));
    let checked = run(Command::new("sha256sum").current_dir(&dist).args(["-c", "SHA256SUMS"]))?;
    assert_eq!(String::from_utf8(checked)?.lines().count(), 6);

    let manifest = yaml(&fs::read_to_string(dist.join("taint-evictor.yaml"))?);
    let platforms = manifest["spec"]["platforms"].as_array().unwrap();
    assert_eq!(platforms.len(), 4);
    for platform in platforms {
        let uri = platform["uri"].as_str().unwrap();
        let archive = dist
            .join(uri.strip_prefix("https://example.com/a/b/releases/download/v1.2.3/").unwrap());
        assert_eq!(platform["sha256"], sha256(&fs::read(&archive)?));
        run(Command::new("tar")
            .current_dir(dir)
            .arg("-xzf")
            .arg(archive)
            .arg(platform["bin"].as_str().unwrap()))?;
        let said = printed(
            isolated(&program("kubectl")?, dir).env("PATH", dir).args(["taint-evictor", "status"]),
        );
        let [os, arch] =
            ["os", "arch"].map(|it| platform["selector"]["matchLabels"][it].as_str().unwrap());
        assert_eq!(said.out, format!("{os}_{arch} status\n"), "{}", said.err);
    }
    let chart = dist.join(format!("taint-evictor-{VERSION}.tgz"));
    assert!(
        printed(helm(dir)?.arg("template").arg(chart))
            .out
            .contains(&format!("example.com/a/b:{VERSION}"))
    );
    Ok(())
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_linux_plugin_that_would_not_run_on_other_machines_is_not_packed() -> Result<()> {
    let home = tempfile::tempdir()?;
    let dir = home.path();
    let resolver = r#"fn main() { drop(std::net::ToSocketAddrs::to_socket_addrs("localhost:1")) }"#;
    fs::write(dir.join("binary.rs"), resolver)?;
    for (linking, words) in
        [("+crt-static", "links glibc statically"), ("-crt-static", "needs a glibc later than")]
    {
        let feature = format!("-Ctarget-feature={linking}");
        run(Command::new("rustc").current_dir(dir).args(["binary.rs", &feature]))?;
        let Printed { code, err, .. } =
            script(dir, "pack-plugin", &["binary", "linux_amd64", "dist"])?;
        assert!(code == 1 && err.contains(words) && !dir.join("dist").exists(), "{err}");
    }
    Ok(())
}
