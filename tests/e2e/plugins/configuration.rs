//! What `NAME.yaml` can say.

use std::fs;

use anyhow::Result;
use moorline_tests::{guest, paths};
use serde_json::json;

use super::{Rig, unruly, wait_plugin};

#[test]
fn filters_run_in_their_order_on_what_they_match() -> Result<()> {
    let rig = Rig::new("ordered")?;
    rig.install(
        "a",
        "\u{feff}# saved on Windows\r\n---\r\norder: 200\r\nsettings:\r\n  mark: a\r\n---\r\n",
    )?;
    rig.install("b", "settings: {mark: b}\nmatch: {members: [ea*], groups: ['*.plugins.test'], kinds: [things], namespaces: [default]}")?;
    rig.write("c.wasm", unruly()?)?;
    for (name, unmatched) in [
        ("member", "match: {members: [west], allowUnmatched: true}"),
        ("group", "match: {groups: [apps]}"),
        ("kind", "match: {kinds: [Pod]}"),
        ("namespace", "match: {namespaces: [other]}"),
        ("direction", "match: {directions: [outbound]}"),
        ("disabled", "enabled: false"),
    ] {
        rig.install(name, &format!("settings: {{mark: {name}}}\n{unmatched}"))?;
    }
    rig.create("thing", "", json!({}))?;
    let host = rig
        .builder()
        .config("pluginConfig", json!({"c": {"order": -1, "settings": {"mark": "c"}}}))
        .start()?;
    rig.wait_field(&host, "thing", "marks", "cba")
}

#[test]
fn settings_come_from_variables_and_files_follow_them_and_stay_out_of_messages() -> Result<()> {
    let rig = Rig::new("indirect")?;
    let token = paths::scratch("token")?.join("token");
    fs::write(&token, "first\n")?;
    rig.install("a", "settings: {mark: {fromEnv: MARK}}")?;
    rig.install("b", &json!({"settings": {"mark": {"fromFile": token}}}).to_string())?;
    rig.install("leaky", "settings: {reject: {fromEnv: PASSWORD}}\nmatch: {kinds: [Pod]}")?;
    rig.install("unset", "settings: {mark: {fromEnv: NOT_SET}}\nmatch: {kinds: [Pod]}")?;
    rig.create("thing", "", json!({}))?;
    let host = rig.builder().env("MARK", "variable-").env("PASSWORD", "hunter\"2").start()?;
    rig.wait_field(&host, "thing", "marks", "variable-first")?;
    fs::write(&token, "second\n")?;
    rig.wait_field(&host, "thing", "marks", "variable-second")?;
    wait_plugin(&host, "leaky", "Blocking", &["`reject` is \"[hidden]\""])?;
    wait_plugin(&host, "unset", "Blocking", &["`NOT_SET`", "not set"])?;
    host.process().wait_for_line(&["leaky", "[hidden]"])?;
    assert!(!host.log().contains("hunter"));
    Ok(())
}

#[test]
fn a_plugin_reaches_only_the_directory_that_it_is_granted_and_only_to_read() -> Result<()> {
    let rig = Rig::new("files")?;
    fs::create_dir(rig.folder.join("shared"))?;
    rig.write("shared/inside", "inside")?;
    rig.write("outside", "outside")?;
    std::os::unix::fs::symlink("../outside", rig.folder.join("shared/link"))?;
    rig.install("unruly", "")?;
    rig.create("inside", "read", json!({"path": "/data/inside"}))?;
    let host = rig.start()?;
    rig.wait_reason(&host, "FilterFailed", &["default/inside"])?;

    rig.write("unruly.yaml", "grants: {directory: {path: shared}}")?;
    rig.wait_field(&host, "inside", "read", "inside")?;
    rig.create("absolute", "read", json!({"path": rig.folder.join("outside")}))?;
    rig.create("parent", "read", json!({"path": "/data/../outside"}))?;
    rig.create("link", "read", json!({"path": "/data/link"}))?;
    rig.create("written", "write", json!({"path": "/data/new"}))?;
    rig.wait_reason(&host, "FilterFailed", &["4 objects"])?;
    assert_eq!(rig.names(&host)?, ["inside"]);

    rig.write("unruly.yaml", "grants: {directory: {path: shared, writable: true}}")?;
    rig.wait_field(&host, "written", "path", "/data/new")?;
    assert_eq!(fs::read_to_string(rig.folder.join("shared/new"))?, "written");
    Ok(())
}

#[test]
fn sql_reaches_the_granted_database_and_no_other_file() -> Result<()> {
    let rig = Rig::new("sql")?;
    rig.write("user.wasm", fs::read(guest::build("tests/guests/sql-user")?)?)?;
    rig.write("user.yaml", "grants: {sql: [notes]}")?;
    let host = rig.start()?;
    let copy = rig.folder.join("copy.db");
    for (name, database, statement, outcome) in [
        ("granted", "notes", "SELECT 6 * 7".to_owned(), "Ok([Value::Integer(42)])"),
        ("other", "mirror", "SELECT 1".to_owned(), "not granted"),
        (
            "attach",
            "notes",
            format!("ATTACH '{}' AS m", host.data_dir().join("sql/mirror.db").display()),
            "Denied",
        ),
        ("pragma", "notes", "PRAGMA database_list".to_owned(), "Denied"),
        ("vacuum", "notes", format!("VACUUM INTO '{}'", copy.display()), "Err("),
    ] {
        rig.create(name, "", json!({"database": database, "statement": statement}))?;
        let thing = moorline_tests::eventually(name, || {
            host.cluster("east").get(&format!("{}/{name}", rig.things()))
        })?;
        assert!(thing["outcome"].as_str().is_some_and(|text| text.contains(outcome)), "{thing}");
    }
    assert!(!copy.exists());
    Ok(())
}
