use std::path::Path;

use super::*;

const SOUND: &str = "
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true}}]
users: [{name: u, user: {token: hunter2}}]
contexts: [{name: sound, context: {cluster: c, user: u}}]
";

fn parse(text: &str, origin: &str) -> Kubeconfig {
    Kubeconfig::parse(text, origin, Path::new("/no-such-folder")).unwrap()
}

fn outcomes(definitions: Vec<Definition>) -> Vec<(String, Option<String>)> {
    definitions
        .into_iter()
        .map(|definition| (definition.name, definition.connection.err()))
        .collect()
}

#[test]
fn a_broken_context_spoils_only_itself_and_its_message_holds_no_secret() {
    let open = "server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true";
    for (cluster, user, cause) in [
        ("", "", "no `server`"),
        ("server: 'ftp://127.0.0.1'", "", "not a URL"),
        ("server: 'https://127.0.0.1:99999'", "", "not a URL"),
        ("server: 'https://me:hunter2@127.0.0.1'", "", "holds a user name"),
        ("server: localhost, proxy-url: 'gopher://me:hunter2@127.0.0.1'", "", "`proxy-url`"),
        ("server: localhost, insecure-skip-tls-verify: hunter2", "", "true or false"),
        ("server: localhost, certificate-authority-data: aHVudGVyMg==", "", "no PEM certificate"),
        ("server: localhost, certificate-authority: ca.pem", "", "/no-such-folder/ca.pem"),
        (open, "token: [hunter2]", "`token` must be a string"),
        (open, r#"token: "hunter2\nhunter2""#, "line break"),
        (open, "tokenFile: eyJhunter2", "not its content"),
        (open, "client-key-data: 'hunter2!', client-certificate: a", "not base64"),
        (open, "client-key: key.pem", "go together"),
        (open, "exec: hunter2", "`exec` must be a map"),
        (open, "exec: {args: [hunter2]}", "no `command`"),
        (open, "auth-provider: {name: gcp, config: {access-token: hunter2}}", "not supported"),
    ] {
        let text = format!(
            "{SOUND}---\nclusters: [{{name: c2, cluster: {{{cluster}}}}}]\nusers: [{{name: u2, user: {{{user}}}}}]\n\
             contexts: [{{name: broken, context: {{cluster: c2, user: u2}}}}]"
        );
        let definitions = define(&[parse(&text, "fleet.yaml")], &[]);
        assert!(!format!("{definitions:?}").contains("hunter2"), "{definitions:?}");
        let [(_, Some(message)), (_, None)] = &outcomes(definitions)[..] else {
            panic!("{cluster} {user}")
        };
        assert!(
            message.contains("context `broken` of fleet.yaml") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_clash_names_both_contexts_but_a_repeat_is_no_clash() {
    let named = |name: &str, origin| parse(&SOUND.replace("sound", name), origin);
    let files =
        [named("a_b", "one"), named("A.B", "two"), named("2024", "three"), named("2024", "four")];
    let [(name, None), (_, Some(clash))] = &outcomes(define(&files, &[]))[..] else { panic!() };
    assert_eq!(name, "2024");
    assert!(
        clash.contains("`a_b` of one and context `A.B` of two") && clash.contains("`a-b`"),
        "{clash}"
    );
}

#[test]
fn a_context_takes_its_own_files_cluster_and_borrows_only_where_files_are_merged() {
    let other = SOUND.replace("sound", "other").replace(":1", ":2");
    let files = [
        parse(SOUND, "one"),
        parse(&other, "two"),
        parse("contexts: [{name: bare, context: {cluster: c}}]", "three"),
    ];
    let servers =
        |shared| define(&files, shared).into_iter().map(|member| member.server).collect::<Vec<_>>();
    assert_eq!(
        servers(&files),
        ["https://127.0.0.1:1", "https://127.0.0.1:2", "https://127.0.0.1:1"]
    );
    assert_eq!(servers(&[]), ["", "https://127.0.0.1:2", "https://127.0.0.1:1"]);
}

#[test]
fn a_bad_file_is_fatal_only_if_no_other_has_a_context() {
    let folder = tempfile::tempdir().unwrap();
    let sound = folder.path().join("sound");
    std::fs::write(
        &sound,
        format!("\u{feff}# saved on Windows\n---{SOUND}---\n").replace('\n', "\r\n"),
    )
    .unwrap();
    for (content, cause) in [
        (None, "No such file"),
        (Some(""), "no contexts"),
        (Some("hunter2"), "not a kubeconfig"),
        (Some("users:\n- token: \"hunter2"), "line"),
        (Some("contexts: hunter2"), "must be a list"),
    ] {
        let bad = folder.path().join("bad");
        content.inspect(|content| std::fs::write(&bad, content).unwrap());
        let message = format!("{:#}", load(std::slice::from_ref(&bad)).err().unwrap());
        assert!(message.contains(bad.to_str().unwrap()) && message.contains(cause), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
        let contexts = load(&[bad, sound.clone()]).unwrap();
        assert!(!contexts.is_complete);
        assert_eq!(outcomes(contexts.definitions), [("sound".into(), None)]);
    }
}
