//! `moorline teardown`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use moorline_tests::content::{self, sample};
use moorline_tests::{
    Cluster, Member, Proxy, eventually, kubeconfig, objects, paths, shared_pair, stdout_of,
};
use nix::pty::openpty;
use serde_json::json;

use super::{
    HOLD, add, held, namespace_path, owned, release, requests_in, shared_managed_cluster, stands,
};

fn teardown(members: &[Member], args: &str) -> Result<Command> {
    let file = paths::scratch("teardown")?.join("fleet.yaml");
    let mut command = Command::new(paths::moorline()?);
    fs::write(&file, kubeconfig(members))?;
    command
        .env_clear()
        .stdin(Stdio::null())
        .arg("teardown")
        .args(args.split(' '))
        .arg("--kubeconfig")
        .arg(file);
    Ok(command)
}

/// Runs it, and checks whether it succeeds and that it prints these words in this order.
fn expect(mut command: Command, succeeds: bool, words: &[&str]) -> Result<()> {
    let output = command.output()?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    let rest = words.iter().try_fold(printed.as_str(), |rest, word| Some(rest.split_once(word)?.1));
    ensure!(
        output.status.success() == succeeds && rest.is_some(),
        "wanted {words:?}, but after {}:\n{printed}",
        output.status
    );
    Ok(())
}

fn is_gone(cluster: &Cluster, namespace: &str) -> Result<bool> {
    Ok(cluster.api().raw(&namespace_path(namespace))?.status == 404)
}

#[test]
fn beside_all_default_controllers_the_requests_come_in_order_and_no_pod_is_respawned() -> Result<()>
{
    let cluster = shared_managed_cluster()?;
    let name = "ordered";
    content::fill(cluster, name)?;
    add(cluster, name, "StatefulSet", "db")?;
    add(cluster, name, "PersistentVolumeClaim", "data")?;
    cluster.install_crd(&objects::crd("example.com", "Runner"))?;
    let (_, runner) =
        content::create(cluster, name, &objects::custom("example.com", "Runner", "a"))?;
    content::create(cluster, name, &owned(sample("Pod", "run"), &runner))?;
    eventually("the controllers have made their pods", || {
        let pods = cluster.api().items(&format!("{}/pods", namespace_path(name)))?;
        // Four of our own, two for each Deployment and the Job, and the StatefulSet's first.
        ensure!(pods.len() == 11, "there are {}", pods.len());
        cluster.api().get(&format!("{}/configmaps/kube-root-ca.crt", namespace_path(name)))
    })?;
    let token = cluster.token_with_rules(
        "remover",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    )?;
    stdout_of(&mut teardown(
        &[cluster.member().with_token(&token)],
        "ordered --all-clusters --yes",
    )?)?;
    assert!(is_gone(cluster, name)?);

    let requests = requests_in(cluster, name)?;
    let deletions = requests.iter().enumerate().filter(|(_, event)| {
        event.user.ends_with(":remover")
            && event.verb.starts_with("delete")
            && event.parameter("dryRun").is_none()
    });
    let (places, resources): (Vec<_>, Vec<_>) =
        deletions.map(|(at, event)| (at, event.resource.as_str())).unzip();
    let stage = |resource: &&str| match *resource {
        "deployments" => 0,
        "replicasets" | "statefulsets" | "jobs" | "runners" => 1,
        "pods" => 3,
        "networkpolicies" => 4,
        "namespaces" => 5,
        _ => 2,
    };
    let mut stages: Vec<_> = resources.iter().map(stage).collect();
    stages.dedup();
    assert_eq!(stages.get(..6), Some(&[0, 1, 2, 3, 4, 5][..]), "{resources:?}");
    let is_remade = |resource: &str| {
        ["pods", "replicasets", "configmaps", "serviceaccounts"].contains(&resource)
    };
    let until = places
        [resources.iter().position(|resource| *resource == "namespaces").context("no deletion")?];
    let remade = requests[places[0]..until]
        .iter()
        .filter(|event| event.verb == "create" && is_remade(&event.resource));
    assert_eq!(remade.map(|event| &event.uri).collect::<Vec<_>>(), [""; 0]);
    Ok(())
}

#[test]
fn clusters_without_a_controller_are_finished_while_an_unreachable_one_is_reported() -> Result<()> {
    let [east, west] = shared_pair()?;
    let dead = Proxy::to(east.port())?;
    dead.refuse();
    for (cluster, name) in
        [(east, "fleet-a"), (east, "fleet-b"), (west, "fleet-a"), (west, "fleet-kept")]
    {
        content::fill(cluster, name)?;
    }
    let members = [
        east.member(),
        west.member(),
        east.member().named("dead").via(&dead),
        west.member().named("unchosen"),
    ];
    let command = teardown(&members, "fleet-a fleet-b --clusters east,west,dead --yes")?;
    expect(
        command,
        false,
        &[
            "west/fleet-b does not exist",
            "is gone (2 of 2 in east)",
            "error",
            "dead is left as it is: it cannot be reached",
        ],
    )?;
    assert!(is_gone(east, "fleet-a")? && is_gone(east, "fleet-b")? && is_gone(west, "fleet-a")?);
    assert!(east.api().items("/api/v1/namespaces/fleet-b/secrets")?.is_empty());
    assert_eq!(west.api().items("/api/v1/namespaces/fleet-kept/secrets")?.len(), 4);
    Ok(())
}

#[test]
fn bad_input_and_a_dry_run_delete_nothing() -> Result<()> {
    let [east, _] = shared_pair()?;
    content::fill(east, "spared")?;
    let plan = [
        "controllers  Deployment deployment-0, deployment-1",
        "content",
        "and 1 more",
        "pods",
        "guards       NetworkPolicy",
    ];
    for (args, succeeds, words) in [
        ("spared default --all-clusters --yes", false, &["'default'", "never torn down"][..]),
        ("spared kube-system --all-clusters --yes", false, &["'kube-system'", "never torn down"]),
        ("spared,other --all-clusters --yes", false, &["put a space between"]),
        ("spared --clusters east,esat --yes", false, &["no cluster `esat`", "did you mean `east`"]),
        ("spared --yes", false, &["--clusters"]),
        ("spared --all-clusters --yes --kubeconfig missing.yaml", false, &["missing.yaml"]),
        ("spared --all-clusters --yes --timeout soon", false, &["`soon` is not a duration"]),
        ("spared --all-clusters", false, &["east/spared will go", "no terminal", "--yes"]),
        ("spared --all-clusters --yes --dry-run", true, &plan),
    ] {
        expect(teardown(&[east.member()], args)?, succeeds, words).context(args)?;
    }
    let config = paths::scratch("config")?.join("moorline.yaml");
    fs::write(&config, "teardown: {controllers: [Role], guards: [secrets]}")?;
    let mut configured = teardown(&[east.member()], "spared --all-clusters --dry-run")?;
    configured.arg("--config").arg(config);
    expect(
        configured,
        true,
        &["controllers  Role", "content      NetworkPolicy", "guards       Secret"],
    )?;
    assert!(
        requests_in(east, "spared")?
            .iter()
            .all(|event| ["get", "list"].contains(&event.verb.as_str()))
    );
    Ok(())
}

#[test]
fn a_namespace_that_may_not_be_deleted_is_not_emptied() -> Result<()> {
    let [east, _] = shared_pair()?;
    east.create_namespace("protected")?;
    let map = add(east, "protected", "ConfigMap", "a")?;
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "deletecollection"]}]);
    let member = east.member().with_token(&east.token_with_rules("emptier", rules)?);
    expect(
        teardown(&[member], "protected --all-clusters --yes")?,
        false,
        &["may not be deleted", "403"],
    )?;
    assert!(stands(east, &map)?);
    Ok(())
}

#[test]
fn after_a_timeout_it_says_what_remains_and_goes_on_when_it_is_run_again() -> Result<()> {
    let [east, _] = shared_pair()?;
    let name = "resumed";
    east.create_namespace(name)?;
    let (pod, _) = content::create(east, name, &held(sample("Pod", "slow")))?;
    let (map, _) = content::create(east, name, &held(sample("ConfigMap", "kept")))?;
    let guard = add(east, name, "NetworkPolicy", "wall")?;
    let run = |args| teardown(&[east.member()], &format!("{name} --all-clusters {args}"));
    // Each run goes on from the last, so on a slow machine one of them gets far enough.
    let time_out = |words: &[&str]| {
        eventually("a run says what remains", || expect(run("--yes --timeout 3s")?, false, words))
    };

    time_out(&[
        "--timeout of 3s is over",
        "Pod slow: waiting for finalizer",
        "wall: waiting for the pods",
    ])?;
    assert!(stands(east, &guard)? && stands(east, &namespace_path(name))?);

    release(east, &pod)?;
    time_out(&["--timeout of 3s is over", "ConfigMap kept: waiting for finalizer", HOLD])?;
    let explanation =
        ["is terminating", "no namespace controller", "held by      ConfigMap kept", HOLD];
    eventually("a dry run explains it", || expect(run("--dry-run")?, true, &explanation))?;

    release(east, &map)?;
    expect(run("--yes")?, true, &["east/resumed is gone"])?;
    assert!(is_gone(east, name)?);
    expect(run("--yes")?, true, &["does not exist"])
}

#[test]
fn on_a_terminal_it_asks_and_a_namespace_made_anew_meanwhile_is_left_alone() -> Result<()> {
    let [east, _] = shared_pair()?;
    let name = "reborn";
    east.create_namespace(name)?;
    let answer = |reply: &str, meanwhile: &dyn Fn() -> Result<()>| {
        let terminal = openpty(None, None)?;
        let mut command = teardown(&[east.member()], "reborn --all-clusters")?;
        let mut child =
            command.stdin(terminal.slave).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut output = BufReader::new(child.stdout.take().context("no output")?);
        let mut printed = String::new();
        output.read_line(&mut printed)?;
        meanwhile()?;
        let mut keyboard = File::from(terminal.master);
        writeln!(keyboard, "{reply}")?;
        output.read_to_string(&mut printed)?;
        anyhow::Ok((child.wait()?.success(), printed))
    };
    assert!(!answer("", &|| Ok(()))?.0 && stands(east, &namespace_path(name))?);

    let (succeeded, printed) = answer("y", &|| {
        let mut old = east.api().delete(&namespace_path(name))?;
        old["spec"] = json!({});
        let api = east.api().with_header("content-type", "application/json");
        api.send("PUT", &format!("{}/finalize", namespace_path(name)), old.to_string().as_bytes())?;
        content::fill(east, name)
    })?;
    assert!(succeeded && printed.contains("a new one of that name is left alone"), "{printed}");
    assert!(stands(east, &namespace_path(name))?);
    assert_eq!(east.api().items("/api/v1/namespaces/reborn/secrets")?.len(), 4);
    Ok(())
}
