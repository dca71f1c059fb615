//! Wrong kubeconfigs, flags, data folders and requests: each gets one clear message, and nothing stored is lost.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use moorline_tests::{kubeconfig, paths, shared_pair, stdout_of};

use super::*;

const NAMESPACES: &str = "/api/v1/namespaces";

fn check_refusal(host: &HostBuilder, words: &[&str]) -> Result<()> {
    let output = host.refusal()?;
    let lines: Vec<_> = output.lines().filter(|line| !line.contains("INFO")).collect();
    ensure!(lines.len() == 1, "not one message: {output}");
    mentions(lines[0], words)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap_or_default()
}

#[test]
fn a_missing_or_malformed_kubeconfig_is_named_and_stops_the_host_only_if_it_is_the_only_one()
-> Result<()> {
    let [east, _] = shared_pair()?;
    let dir = paths::scratch("kubeconfigs")?;
    check_refusal(&Host::builder(), &[".kube/config", "--kubeconfig"])?;
    let mut several = Host::builder().member(east).sync("namespaces");
    let cases = [
        ("missing", None, "No such file"),
        ("cut", Some("users:\n- token: \"hunter2"), "line"),
        ("empty", Some(""), "no contexts"),
    ];
    for (name, content, cause) in cases {
        let path = dir.join(name);
        content.map(|content| fs::write(&path, content)).transpose()?;
        check_refusal(&Host::builder().flag("--kubeconfig", &path), &[text(&path), cause])?;
        several = several.flag("--kubeconfig", &path);
    }
    let host = several.start()?;
    host.wait_synced("east", "namespaces")?;
    assert_eq!(["missing", "cut"].map(|name| lines_with(&host, text(&dir.join(name)))), [1, 1]);
    assert_eq!(lines_with(&host, "hunter2"), 0);
    Ok(())
}

#[test]
fn a_context_that_breaks_clashes_or_goes_missing_keeps_its_objects_and_the_rest_go_on() -> Result<()>
{
    let [east, _] = shared_pair()?;
    let file = paths::scratch("contexts")?.join("config");
    let named = |name| east.member().named(name);
    let members = ["sound", "broken", "a-b", "absent"];
    fs::write(&file, kubeconfig(&members.map(named)))?;
    let mut host = Host::builder().flag("--kubeconfig", &file).sync("namespaces").start()?;
    members.iter().try_for_each(|member| host.wait_synced(member, "namespaces"))?;

    let broken = named("broken").with_user(json!({"tokenFile": "no-such-token"}));
    let saved = format!(
        "\u{feff}# saved on Windows\n---\n{}---\n",
        kubeconfig(&[named("sound"), broken, named("a-b"), named("A_B")])
    );
    fs::write(&file, saved.replace('\n', "\r\n"))?;
    host.restart()?;
    host.wait_synced("sound", "namespaces")?;
    for (member, words) in [("broken", ["`broken`", "no-such-token"]), ("a-b", ["`a-b`", "`A_B`"])]
    {
        let condition = host.wait_condition(member, "Validated", "False")?;
        assert_eq!(condition["reason"], "InvalidConfig");
        mentions(&condition["message"].to_string(), &words)?;
        assert_eq!(lines_with(&host, words[1]), 1);
    }
    for member in &members[1..] {
        let answer = host.cluster(member).raw(NAMESPACES)?;
        mentions(&answer.text(), &["kube-system"])?;
        mentions(answer.header("warning").unwrap_or_default(), &[member])?;
    }
    Ok(())
}

#[test]
fn an_unknown_sync_name_gets_a_suggestion_and_is_waited_for_and_a_typo_loses_nothing() -> Result<()>
{
    let [_, west] = shared_pair()?;
    let data = paths::scratch("data")?;
    let awaited = Widgets::named("awaited");
    let host = Host::builder().member(west).data_dir(&data);
    check_refusal(
        &host.clone().sync("apps/v1/deployments"),
        &["apps/v1/deployments", "deployments.apps"],
    )?;
    host.clone().sync("namespaces").start()?.wait_synced("west", "namespaces")?;

    let mistyped = host.clone().sync(&format!("namepsaces,pods,{}", awaited.resource)).start()?;
    mistyped.wait_synced("west", "pods")?;
    mistyped.process().wait_for_line(&["`namepsaces`", "did you mean `namespaces`"])?;
    Widgets::install("awaited", west)?.create_all(west, &["a"])?;
    wait_equal(&mistyped, west, &awaited.path)?;
    assert_eq!(lines_with(&mistyped, "namepsaces"), 1);
    mentions(&mistyped.condition("west", "Validated")?.to_string(), &["namepsaces"])?;
    mentions(&mistyped.fleet().raw(NAMESPACES)?.text(), &["kube-system"])
}

#[test]
fn a_data_folder_that_is_in_use_damaged_or_newer_is_refused_and_left_as_it_is() -> Result<()> {
    let [east, _] = shared_pair()?;
    let host = Host::builder().member(as_reader(east, "folder")?).sync("namespaces");
    // Its compiled plugins are damaged below, so it must not share them.
    let mut first = host.clone().cold().start()?;
    first.wait_synced("east", "namespaces")?;
    let data = first.data_dir().to_owned();
    let second = host.data_dir(&data);
    check_refusal(&second, &[text(&data), "in use"])?;
    first.fleet().get(NAMESPACES)?;
    assert!(first.terminate()?.success());

    let garbage = "not what was written here\n".repeat(400);
    for (file, content, words) in [
        ("state.json", r#"{"format": 999}"#, ["newer", "upgrade"]),
        ("state.json", garbage.as_str(), ["damaged", "backup"]),
        ("identity.json", "", ["damaged", "backup"]),
        ("sql/mirror.db", garbage.as_str(), ["damaged", "backup"]),
    ] {
        let path = data.join(file);
        let sound = fs::read(&path)?;
        fs::write(&path, content)?;
        check_refusal(&second, &[file, words[0], words[1]])?;
        assert!(fs::read(&path)? == content.as_bytes(), "{file} was changed");
        fs::write(&path, sound)?;
    }

    // What can be made anew is.
    for file in paths::files_under(&data.join("cache"))? {
        fs::write(file, &garbage)?;
    }
    first.restart()?;
    first.wait_synced("east", "namespaces")?;
    mentions(&first.fleet().raw(NAMESPACES)?.text(), &["kube-system"])?;
    assert_eq!(relists(east, "folder", "namespaces")?, 1, "the stored objects were kept");
    Ok(())
}

#[test]
fn a_read_only_data_folder_is_refused() -> Result<()> {
    let [east, _] = shared_pair()?;
    let dir = tempfile::tempdir()?;
    let [program, config, data] = ["moorline", "config", "data"].map(|name| dir.path().join(name));
    fs::write(&config, kubeconfig(&[east.member().with_user(json!({}))]))?;
    fs::create_dir(&data)?;
    // In another process, so that no fork of this one holds the copy open for writing when it is run.
    stdout_of(Command::new("cp").arg(paths::moorline()?).arg(&program))?;
    for (path, mode) in [(dir.path(), 0o755), (&program, 0o755), (&config, 0o644), (&data, 0o555)] {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    let mut command = Command::new(&program);
    command.env_clear().args([
        "run",
        "--listen",
        "127.0.0.1:0",
        "--data-dir",
        text(&data),
        "--kubeconfig",
        text(&config),
    ]);
    if nix::unistd::geteuid().is_root() {
        // Nothing is read-only to root.
        command.uid(65534).gid(65534);
    }
    let mut process = moorline_tests::Process::spawn(&mut command, &dir.path().join("log"))?;
    assert_eq!(process.wait()?.code(), Some(1));
    mentions(&process.log(), &[text(&data), "writable"])
}

#[test]
fn a_busy_port_or_an_unknown_backend_is_refused() -> Result<()> {
    let [east, _] = shared_pair()?;
    let busy = TcpListener::bind("127.0.0.1:0")?;
    let host = Host::builder().member(east);
    let address = busy.local_addr()?.to_string();
    check_refusal(&host.clone().flag("--listen", &address), &[&address, "--listen"])?;
    check_refusal(
        &host.clone().flag("--listen", "127.0.0.1:99999"),
        &["127.0.0.1:99999", "--listen"],
    )?;
    check_refusal(&host.storage("sqlit"), &["`sqlit`", "sqlite"])
}

#[test]
fn without_the_token_only_the_probes_answer_and_a_malformed_request_gets_a_status() -> Result<()> {
    let [east, _] = shared_pair()?;
    let host = Host::builder().member(east).sync("namespaces").start()?;
    host.wait_synced("east", "namespaces")?;
    assert_eq!(fs::metadata(host.kubeconfig())?.permissions().mode() & 0o777, 0o600);
    let fleet = "/apis/clusterpedia.io/v1beta1/resources/api/v1/namespaces";
    for stranger in [host.api().anonymous(), host.api().with_token("guess")] {
        for path in ["/livez", "/readyz"] {
            assert_eq!(stranger.raw(path)?.status, 200, "{path}");
        }
        for path in [
            "/",
            "/version",
            "/metrics",
            "/apis",
            "/apis/cluster.clusterpedia.io/v1alpha2/pediaclusters",
            fleet,
        ] {
            let answer = stranger.raw(path)?;
            assert_eq!((answer.status, &answer.json()?["kind"]), (401, &json!("Status")), "{path}");
        }
    }
    for query in ["limit=many", "labelSelector=a%20in", "continue=nonsense", "resourceVersion=soon"]
    {
        let answer = host.api().raw(&format!("{fleet}?{query}"))?;
        assert_eq!((answer.status, &answer.json()?["kind"]), (400, &json!("Status")), "{query}");
    }
    Ok(())
}
