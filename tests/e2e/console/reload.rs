//! Access rules that change while the host runs.

use std::fs;
use std::io::Write;

use anyhow::{Result, ensure};
use moorline_tests::{Api, Host, eventually, objects, shared_pair, stdout_of};
use serde_json::json;

use super::{ConfigFile, TOKEN, access_to};

fn wait_for_status(api: &Api, path: &str, status: u16) -> Result<()> {
    eventually("the rules apply", || {
        let answer = api.raw(path)?;
        ensure!(answer.status == status, "{}", answer.text());
        Ok(())
    })
}

fn wait_for_problem(host: &Host, words: &str) -> Result<()> {
    eventually("status says why", || {
        let status = stdout_of(&mut host.command(&["status"]))?;
        ensure!(
            status.contains("the earlier `access` stays") && status.contains(words),
            "{status}"
        );
        Ok(())
    })
}

#[test]
fn a_caller_who_loses_access_loses_their_watch_and_the_others_keep_theirs() -> Result<()> {
    const PODS: &str = "/api/v1/namespaces/reload-watch/pods";
    const OTHERS_TOKEN: &str = "the-token-of-another-team";
    let [east, _] = shared_pair()?;
    east.create_namespace("reload-watch")?;
    let access = |users| {
        let known = [("loser", TOKEN), ("keeper", OTHERS_TOKEN)]
            .map(|(name, token)| json!({"name": name, "token": token}));
        json!({"users": known, "rules": [{"users": users, "resources": ["pods"]}]})
    };
    let config = ConfigFile::new(access(json!(["loser", "keeper"])))?;
    let host = config.builder().member(east).sync("pods").start()?;
    host.wait_synced("east", "pods")?;
    let [loser, keeper] = [TOKEN, OTHERS_TOKEN].map(|token| host.fleet().with_token(token));
    let [mut lost, mut kept] = [loser.watch(PODS)?, keeper.watch(PODS)?];

    config.set(access(json!(["keeper"])))?;
    let last = lost.event()?;
    assert_eq!((&*last.kind, &last.object["code"]), ("ERROR", &json!(410)));
    assert!(lost.read()?.is_none());
    assert_eq!(loser.raw(PODS)?.status, 403);
    east.api().create(PODS, &objects::pod("after"))?;
    assert_eq!(kept.event()?.kind, "ADDED");
    Ok(())
}

#[test]
fn a_file_that_is_broken_or_half_written_changes_no_rule() -> Result<()> {
    const OTHERS: &str = "/api/v1/namespaces/default/pods";
    let config = ConfigFile::new(access_to("shop"))?;
    let host = config.builder().member(shared_pair()?[0]).sync("pods").start()?;
    host.wait_synced("east", "pods")?;
    let team = host.fleet().with_token(TOKEN);
    config.set(json!({"rules": [{"users": ["shop-team"], "resources": ["Pod"]}]}))?;
    wait_for_problem(&host, "rule 1")?;
    assert_eq!(team.raw("/api/v1/pods")?.status, 200);

    let token_file = config.path.with_file_name("token");
    let mut file = fs::File::create(&config.path)?;
    file.write_all(b"access:\n  users: [{name: a, tokenFile: token}]\n  rules:\n  - users: [a]\n    resources: [pods]\n")?;
    fs::write(&token_file, TOKEN)?;
    // That nothing happens can only be seen by waiting for longer than it would take.
    let opened = std::time::Instant::now();
    while opened.elapsed().as_secs() < 4 {
        assert_eq!(team.raw(OTHERS)?.status, 403);
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    file.write_all(b"    namespaces: [blog]\n")?;
    drop(file);
    wait_for_status(&team, "/api/v1/namespaces/blog/pods", 200)?;
    assert!(!stdout_of(&mut host.command(&["status"]))?.contains("`access`"));

    fs::write(token_file, "a-token-that-has-been-rotated")?;
    wait_for_status(&team, OTHERS, 401)
}
