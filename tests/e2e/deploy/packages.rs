//! The image, the release archive and `cargo install`, each doing the main job away from the checkout.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use moorline_tests::aggregation::{aggregating_hub, register};
use moorline_tests::{Process, guest, objects, paths, shared_pair, stdout_of};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::pod::Pod;
use super::{NAMESPACE, RELEASE, helm, install, text};

/// Held by whoever reads or replaces `target/release/moorline`.
static RELEASE_BINARY: Mutex<()> = Mutex::new(());

/// Runs `cargo xtask TASK` on `LAB_MOORLINE`, or else on a release build, and checks the file's sum.
fn package(task: &[&str]) -> Result<PathBuf> {
    let _held = RELEASE_BINARY.lock().unwrap_or_else(PoisonError::into_inner);
    let dir = paths::scratch(task[0])?;
    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    xtask.args(task).arg("--output").arg(&dir);
    if env::var_os("LAB_MOORLINE").is_some() {
        xtask.arg("--moorline").arg(paths::moorline()?);
    }
    let file = PathBuf::from(stdout_of(&mut xtask)?.trim_end());
    let sum = file.with_added_extension("sha256");
    stdout_of(Command::new("sha256sum").arg("--check").arg(sum).current_dir(dir))?;
    Ok(file)
}

/// Mirrors a member, finds objects that are made meanwhile, and returns how SIGTERM ended it.
fn mirrors_and_searches(
    namespace: &str,
    kubeconfig: &str,
    moorline: impl Fn(&[&str]) -> Command,
) -> Result<ExitStatus> {
    let [east, _] = shared_pair()?;
    east.create_namespace(namespace)?;
    let run = ["run", "--kubeconfig", kubeconfig, "--sync", "pods", "--listen", "127.0.0.1:0"];
    let mut host = Process::spawn(&mut moorline(&run), &paths::scratch("host")?.join("log"))?;
    for name in ["early", "late"] {
        east.api().create(&format!("/api/v1/namespaces/{namespace}/pods"), &objects::pod(name))?;
        host.wait_until("the pod is found", || {
            let table = stdout_of(&mut moorline(&["search", "pods", name, "-n", namespace]))?;
            ensure!(table.lines().any(|row| row.contains("east") && row.contains(name)), "{table}");
            Ok(())
        })?;
    }
    host.signal(Signal::SIGTERM)?;
    host.wait()
}

fn works_in_an_empty_home(program: &Path, namespace: &str) -> Result<()> {
    let home = paths::scratch("home")?;
    fs::copy(shared_pair()?[0].kubeconfig(), home.join("east.yaml"))?;
    let status = mirrors_and_searches(namespace, "east.yaml", |args| {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("HOME", &home).current_dir(&home);
        command
    })?;
    ensure!(status.success(), "it did not stop cleanly: {status}");
    Ok(())
}

#[test]
#[ignore = "slow: needs a release build"]
fn the_release_archive_holds_a_working_host_and_chart() -> Result<()> {
    let archive = package(&["dist"])?;
    let dir = paths::scratch("unpacked")?;
    stdout_of(
        Command::new("tar").arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&dir),
    )?;
    let args = ["template", "--include-crds", RELEASE];
    let rendered = helm(&args, &dir.join("deploy/chart"), &json!({}), None)?;
    assert!(rendered.contains("name: pediaclusters.cluster.clusterpedia.io"));
    works_in_an_empty_home(&dir.join("moorline"), "deploy-archive")
}

#[test]
#[ignore = "slow: makes a release build"]
fn cargo_installs_a_working_host_from_git() -> Result<()> {
    let dir = paths::scratch("install")?;
    let mut cargo = guest::cargo();
    let clone = dir.join("clone");
    stdout_of(Command::new("git").args(["clone", "--quiet"]).arg(paths::workspace()).arg(&clone))?;
    guest::ensure_target()?;
    cargo.args([
        "install",
        "--locked",
        "--git",
        &format!("file://{}", clone.display()),
        "moorline",
    ]);
    // The checkout's target folder has the dependencies compiled already.
    cargo.arg("--root").arg(&dir).arg("--target-dir").arg(paths::target_dir()?).current_dir(&dir);
    let held = RELEASE_BINARY.lock().unwrap_or_else(PoisonError::into_inner);
    // Cargo takes a git checkout for unchanged, and would install whichever host was last built here.
    let clean = || stdout_of(guest::cargo().args(["clean", "--release", "--workspace"]));
    clean()?;
    stdout_of(&mut cargo)?;
    // Nor may the next release build take the clone's crates for those of the working tree.
    clean()?;
    drop(held);
    fs::remove_dir_all(clone)?;
    works_in_an_empty_home(&dir.join("bin/moorline"), "deploy-install")
}

/// A container of the image, on this machine's network.
struct Container {
    store: PathBuf,
    entrypoint: String,
}

impl Container {
    const NAME: &str = "moorline";

    fn new(variant: &str) -> Result<Self> {
        stdout_of(Command::new("buildah").arg("--version")).context("install buildah")?;
        let image = format!("oci-archive:{}", package(&["image", "--only", variant])?.display());
        let mut container = Self { store: paths::scratch("store")?, entrypoint: String::new() };
        stdout_of(&mut container.buildah(&["from", "--name", Self::NAME, &image]))?;
        container.entrypoint = text(&container.config()?["Entrypoint"][0])?.to_owned();
        Ok(container)
    }

    fn buildah(&self, args: &[&str]) -> Command {
        let mut command = Command::new("buildah");
        command
            .arg("--root")
            .arg(self.store.join("root"))
            .arg("--runroot")
            .arg(self.store.join("run"));
        command.args(["--storage-driver", "vfs"]).args(args);
        command
    }

    fn config(&self) -> Result<Value> {
        let facts = stdout_of(&mut self.buildah(&["inspect", Self::NAME]))?;
        Ok(serde_json::from_str::<Value>(&facts)?["OCIv1"]["config"].take())
    }

    fn command(&self, options: &[String], args: &[&str]) -> Command {
        let mut command = self.buildah(&["run", "--isolation", "chroot"]);
        command.args(options).args([Self::NAME, "--", &self.entrypoint]).args(args);
        command
    }
}

/// The option that mounts `dir`, which the image's user is let to read.
fn mount(dir: &Path, at: &str) -> Result<String> {
    for path in paths::files_under(dir)?.iter().map(PathBuf::as_path).chain([dir]) {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(format!("--volume={}:{at}:ro", dir.display()))
}

#[test]
#[ignore = "slow: needs a release build and buildah"]
fn the_image_is_small_and_bare_and_mirrors_a_member() -> Result<()> {
    let container = Container::new("plain")?;
    let config = container.config()?;
    assert_eq!(
        (&config["User"], &config["Volumes"]),
        (&json!("65532:65532"), &json!({"/data": {}}))
    );
    let root =
        PathBuf::from(stdout_of(&mut container.buildah(&["mount", Container::NAME]))?.trim_end());
    assert!(
        fs::read_to_string(root.join("etc/ssl/certs/ca-certificates.crt"))?
            .contains("BEGIN CERTIFICATE")
    );
    let mut bytes = 0;
    let mut programs = Vec::new();
    for file in paths::files_under(&root)? {
        // The user owns nothing here and may write nothing, so a read-only root takes nothing from it.
        for path in file.ancestors().take_while(|path| path.starts_with(&root)) {
            let facts = fs::metadata(path)?;
            assert!(facts.uid() != 65532 && facts.mode() & 0o022 == 0, "{}", path.display());
        }
        let facts = fs::metadata(&file)?;
        let name = file.strip_prefix(&root)?.display().to_string();
        bytes += facts.len();
        programs.extend((facts.mode() & 0o111 != 0 && !name.contains(".so")).then_some(name));
    }
    assert_eq!(programs, ["usr/bin/moorline"]);

    let dir = paths::scratch("members")?;
    fs::copy(shared_pair()?[0].kubeconfig(), dir.join("east.yaml"))?;
    let options = [mount(&dir, "/members")?];
    // How it ends says nothing: buildah answers SIGTERM by killing the container.
    mirrors_and_searches("deploy-image", "/members/east.yaml", |args| {
        container.command(&options, args)
    })?;
    println!("the image's files take {bytes} bytes");
    assert!(bytes < 60_000_000, "{bytes} bytes");
    Ok(())
}

#[test]
#[ignore = "slow: needs a release build and buildah"]
fn the_image_runs_as_the_charts_pod_with_its_service_account() -> Result<()> {
    let container = Container::new("plain")?;
    let hub = aggregating_hub("hub")?;
    install(&hub, &json!({"config": {"logFormat": "text"}}))?;
    let pod = Pod::installed_on(&hub)?;
    let account = paths::scratch("account")?;
    let authority = hub.member().cluster["certificate-authority-data"].take();
    fs::write(account.join("ca.crt"), BASE64_STANDARD.decode(text(&authority)?)?)?;
    fs::write(account.join("token"), &pod.token)?;
    fs::write(account.join("namespace"), NAMESPACE)?;
    let mut options = vec![
        mount(&account, "/var/run/secrets/kubernetes.io/serviceaccount")?,
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1".to_owned(),
        format!("--env=KUBERNETES_SERVICE_PORT={}", hub.port()),
    ];
    for (at, dir) in &pod.mounts {
        options.push(mount(dir, at)?);
    }
    let on_loopback =
        |arg| if str::starts_with(arg, "--listen=") { "--listen=127.0.0.1:0" } else { arg };
    let args: Vec<_> = pod.args()?.into_iter().map(on_loopback).collect();
    let log = paths::scratch("host")?.join("log");
    let mut host = Process::spawn(&mut container.command(&options, &args), &log)?;
    let line = host.wait_for_line(&["serving on"])?;
    let port = line.split_once("127.0.0.1:").and_then(|(_, rest)| rest.split(',').next());
    register(&hub, NAMESPACE, RELEASE, port.context("no port")?.parse()?)?;

    let [east, _] = shared_pair()?;
    let secret = json!({"metadata": {"name": "east"}, "stringData": {"config": fs::read_to_string(east.kubeconfig())?}});
    hub.api().create(&format!("/api/v1/namespaces/{NAMESPACE}/secrets"), &secret)?;
    let member = json!({
        "apiVersion": "cluster.clusterpedia.io/v1alpha2", "kind": "PediaCluster", "metadata": {"name": "east"},
        "spec": {
            "authenticationFrom": {"kubeconfig": {"name": "east", "key": "config"}},
            "syncResources": [{"group": "", "resources": ["namespaces"]}],
        },
    });
    hub.api().create("/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters", &member)?;
    let search = "/apis/clusterpedia.io/v1beta1/resources/api/v1/namespaces?names=default";
    host.wait_until("the hub's administrator finds the member's namespace", || {
        ensure!(hub.api().items(search)?.iter().map(objects::member).eq(["east"]));
        Ok(())
    })?;
    host.signal(Signal::SIGTERM)?;
    host.wait().map(drop)
}

#[test]
#[ignore = "slow: needs a release build and buildah"]
fn the_image_with_the_tools_renders_a_chart_and_a_kustomization() -> Result<()> {
    let container = Container::new("tools")?;
    let dir = paths::scratch("fleet")?;
    paths::copy_files(&paths::workspace().join("tests/e2e/data/application"), &dir.join("hub"))?;
    fs::copy(shared_pair()?[0].kubeconfig(), dir.join("east.yaml"))?;
    let options = [mount(&dir, "/fleet")?, "--env=TMPDIR=/data".into()];
    let args = ["plan", "--summary", "--manifests=/fleet/hub", "--kubeconfig=/fleet/east.yaml"];
    let plan = container.command(&options, &args).output()?;
    let printed = String::from_utf8_lossy(&plan.stdout);
    for made in ["create Job operator/operator-migrate", "create Deployment shop/live-web"] {
        assert!(printed.contains(made), "{plan:?}");
    }
    Ok(())
}
