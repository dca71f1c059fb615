//! `moorline logs`, through real API servers, from a stand-in for the kubelet.

use anyhow::Result;
use moorline_tests::{Host, Kubelet, Process, paths, stdout_of};
use serde_json::json;

use super::{pair_with, synced};

#[test]
fn logs_of_several_members_are_followed_with_no_line_lost_or_repeated() -> Result<()> {
    const NAMESPACE: &str = "follow";
    let [east, west] = pair_with(NAMESPACE)?;
    let [one, other] = [Kubelet::start(east, NAMESPACE)?, Kubelet::start(west, NAMESPACE)?];
    one.run_pod(east, NAMESPACE, "web")?;
    other.run_pod(west, NAMESPACE, "web")?;
    one.log("web", &["old", "\tindented \u{1b}[2J\rforged"]);
    other.log("web", &["same", "same"]);
    let forwarding = json!({"enabled": true, "hostCredentials": true});
    let host = synced(Host::builder().config("forwarding", forwarding), &[east, west], "pods")?;
    let logs = |args: &[&str]| host.command(&[&["logs", "-n", NAMESPACE], args].concat());
    let origin = |member, pod, kubelet: &Kubelet| {
        format!("{member}/{NAMESPACE}/{pod}/{} ", kubelet.container())
    };

    let last = stdout_of(&mut logs(&["-c", "east", "--tail=1", "--no-follow"]))?;
    assert_eq!(last.trim_end(), origin("east", "web", &one) + "\tindented \\u{1b}[2J\\u{d}forged");
    for (args, words) in [
        (["--max-containers=1"], "more than 1"),
        (["absent"], "no pod matches"),
        (["--container=absent"], "no container of that name"),
        (["-fweb"], "following needs no flag"),
        (["deploy/web"], "name alone"),
    ] {
        let refused = stdout_of(logs(&args).arg("--no-follow")).unwrap_err();
        assert!(format!("{refused:#}").contains(words), "{refused:#}");
    }

    let follower = Process::spawn(&mut logs(&[]), &paths::scratch("logs")?.join("output"))?;
    follower.wait_for_line(&["same"])?;
    other.log("web", &["before the cut"]);
    follower.wait_for_line(&["before the cut"])?;
    other.cut_logs();
    other.log("web", &["during", "during", "after"]);
    one.log("new", &["line"; 12]);
    one.log("new", &["started"]);
    one.run_pod(east, NAMESPACE, "new")?;
    follower.wait_for_line(&["after"])?;
    follower.wait_for_line(&["started"])?;

    other.restart("web", &["last words"]);
    other.log("web", &["again"]);
    follower.wait_for_line(&["again"])?;

    let output = follower.log();
    let of =
        |origin: String| Vec::from_iter(output.lines().filter_map(|it| it.strip_prefix(&origin)));
    assert_eq!(
        of(origin("west", "web", &other)),
        ["same", "same", "before the cut", "during", "during", "after", "last words", "again"]
    );
    assert_eq!(of(origin("east", "new", &one)).len(), 13);

    let closed = synced(Host::builder(), &[east], "pods")?;
    let refused = stdout_of(&mut closed.command(&["logs", "-n", NAMESPACE])).unwrap_err();
    assert!(format!("{refused:#}").contains("forwarding.enabled"), "{refused:#}");
    Ok(())
}
