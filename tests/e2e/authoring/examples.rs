//! Each example, and the `cel` filter, in the real host beside a real member.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::Arc;
use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::{
    Author, Authority, Host, Receiver, eventually, guest, objects, paths, stdout_of, tools,
};
use serde_json::json;

use super::{Pods, code_blocks};

/// A plugin folder with an example in Rust, and its configuration if it has one.
fn folder_with(example: &str) -> Result<Author> {
    let author = Author::new()?;
    let config = format!("{example}.yaml");
    let source = paths::workspace().join("examples").join(example);
    author.copy(guest::build(&source)?, &format!("{example}.wasm"))?;
    if source.join(&config).exists() {
        author.copy(source.join(&config), &config)?;
    }
    Ok(author)
}

/// A plugin folder with an example in another language, built as its section of the README says.
fn folder_with_built(section: &str, folder: &str, file: &str) -> Result<Author> {
    let author = Author::new()?;
    let examples = paths::workspace().join("examples");
    let script = &code_blocks("examples/README.md", section, "sh")?[0];
    stdout_of(Command::new("sh").args(["-ec", script]).current_dir(&examples))?;
    author.copy(examples.join(folder).join(file), file)?;
    Ok(author)
}

/// A debug build takes minutes to compile a language's whole runtime. This does it with no deadline, and returns a
/// data folder with the result in its cache.
fn data_dir_with_compiled(author: &Author, file: &str) -> Result<std::path::PathBuf> {
    let cache = paths::scratch("cache")?;
    stdout_of(author.command(&format!("inspect {file}"))?.env("XDG_CACHE_HOME", &cache))?;
    Ok(cache.join("moorline"))
}

#[test]
fn mask_env_masks_a_password_and_pass_through_leaves_it_so() -> Result<()> {
    let author = folder_with("mask-env")?;
    let pods = Pods::in_namespace("mask-env")?;
    author.copy(guest::build("examples/pass-through")?, "pass-through.wasm")?;
    let env = |password| json!([{"name": "DB_PASSWORD", "value": password}, {"name": "LEVEL", "value": "info"}]);
    let mut pod = objects::pod("web");
    pod["spec"]["containers"][0]["env"] = env("hunter2");
    pods.create(&pod)?;
    let host = pods.synced(pods.host(&author))?;
    assert_eq!(pods.get(&host, "web")?["spec"]["containers"][0]["env"], env("***"));
    eventually("pass-through has been called", || {
        let plugin = host.api().get("/apis/moorline.io/v1alpha1/plugins/pass-through")?;
        ensure!(plugin["status"]["calls"].as_u64() > Some(0), "it is {plugin}");
        Ok(())
    })
}

/// Knows the owner of one namespace.
fn answer_owner(mut stream: impl Read + Write) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let known = head.first().is_some_and(|line| line.starts_with("GET /owners/owned "));
    let status = if known { "200 OK" } else { "404 Not Found" };
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 9\r\n\r\npayments\n")
        .ok();
}

fn serve_owners(tls: Option<Arc<rustls::ServerConfig>>) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            match &tls {
                Some(tls) => {
                    let connection = rustls::ServerConnection::new(tls.clone()).unwrap();
                    answer_owner(rustls::StreamOwned::new(connection, stream))
                }
                None => answer_owner(&mut stream),
            }
        }
    });
    Ok(address)
}

#[test]
fn a_grant_brings_its_own_authority_and_client_certificate() -> Result<()> {
    let author = folder_with("namespace-owner")?;
    let authority = Authority::new("owners")?;
    let address = serve_owners(Some(authority.server_that_asks_for_a_certificate()?))?;
    let client = authority.client("moorline", "plugins")?;
    author.write("ca.pem", authority.pem())?;
    author.write("client.pem", client.certificate)?;
    author.write("client.key", client.key)?;
    author.write("owned.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: owned}}")?;
    let grant = |files: &str| {
        let settings = format!("settings: {{url: 'https://{address}/owners'}}");
        author.write(
            "namespace-owner.yaml",
            format!("{settings}\ngrants: {{http: [{{host: '{address}', {files}}}]}}"),
        )
    };
    let run = "run namespace-owner.wasm owned.yaml";
    for (files, cause) in
        [("", "certificate"), ("ca: ca.pem", "failed"), ("ca: lost.pem", "lost.pem")]
    {
        grant(files)?;
        author.refused(run, &[cause])?;
    }
    grant("ca: ca.pem, certificate: client.pem, key: client.key")?;
    assert!(author.run(run)?.contains("payments"));
    Ok(())
}

#[test]
fn namespace_owner_asks_the_granted_server() -> Result<()> {
    let author = folder_with("namespace-owner")?;
    let member = Pods::in_namespace("owned")?.member;
    let file = author.home().join("namespace-owner.yaml");
    let config =
        fs::read_to_string(&file)?.replace("https://", "").replace("/namespaces", "/owners");
    fs::write(
        file,
        config.replace("owners.example.com", &format!("http://{}", serve_owners(None)?)),
    )?;
    let host = Host::builder().member(member).sync("namespaces").plugins(author.home()).start()?;
    host.wait_synced(member.name(), "namespaces")?;
    for (namespace, owner) in [("owned", json!("payments")), ("default", json!(null))] {
        let namespace =
            host.cluster(member.name()).get(&format!("/api/v1/namespaces/{namespace}"))?;
        assert_eq!(namespace["metadata"]["annotations"]["example.com/owner"], owner);
    }
    Ok(())
}

#[test]
fn directory_store_serves_searches_and_watches_and_survives_a_restart() -> Result<()> {
    let author = folder_with("directory-store")?;
    let pods = Pods::in_namespace("directory-store")?;
    for (name, app) in [("a", "web"), ("b", "db"), ("c", "web")] {
        pods.create(&objects::labelled(objects::pod(name), json!({"app": app})))?;
    }
    fs::create_dir(author.home().join("store"))?;
    let mut host = pods.synced(pods.host(&author).storage("directory-store"))?;
    assert_eq!(pods.names(&host, "labelSelector=app%3Dweb&orderby=name%20desc")?, ["c", "a"]);

    let kept = pods.get(&host, "a")?;
    let listed = objects::revision(&host.fleet().get(&pods.path)?)?;
    let mut watch = host.fleet().watch(&format!("{}?resourceVersion={listed}", pods.path))?;
    pods.create(&objects::pod("d"))?;
    assert_eq!(objects::name(&watch.event()?.object), "d");

    host.restart()?;
    host.wait_synced(pods.member.name(), "pods")?;
    assert_eq!(pods.get(&host, "a")?, kept);
    assert!(author.home().join("store/store").is_file());
    Ok(())
}

#[test]
fn chat_message_posts_a_line_for_a_deleted_deployment() -> Result<()> {
    let author = folder_with("chat-message")?;
    let receiver = Receiver::start()?;
    author.write("chat-message.yaml", receiver.webhook().to_string())?;
    author.write(
        "web.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}}",
    )?;
    let printed = author.run("run chat-message.wasm web.yaml --deleted --member east")?;
    assert!(
        printed.ends_with("Deployment shop/web deleted in east: delivered to the plugin\n"),
        "{printed}"
    );
    assert_eq!(receiver.last_request().1, br#"{"text":"shop/web in east was deleted"}"#);
    Ok(())
}

#[test]
fn search_index_follows_changes_and_drops_what_went_during_a_gap() -> Result<()> {
    let author = folder_with("search-index")?;
    let member = Pods::in_namespace("search-index")?.member;
    let maps = "/api/v1/namespaces/search-index/configmaps";
    let create = |name| {
        let map = objects::config_map(name, json!({"url": "postgres://indexed.test/shop"}));
        member.api().create(maps, &map)
    };
    let wait_found = |host: &Host, want: &str| {
        eventually(&format!("the index has {want}"), || {
            let index = rusqlite::Connection::open(host.data_dir().join("sql/search-index.db"))?;
            let query = "SELECT group_concat(name, ' ' ORDER BY name) FROM words WHERE word = 'indexed.test'";
            let found: String = index.query_row(query, [], |row| row.get(0))?;
            ensure!(found == want, "it has {found}");
            Ok(())
        })
    };
    ["a", "b", "c"].into_iter().try_for_each(|name| create(name).map(drop))?;
    let host = Host::builder().member(member).sync("configmaps").plugins(author.home());
    let mut host = host.storage("memory").start()?;
    wait_found(&host, "a b c")?;
    member.api().delete(&format!("{maps}/a"))?;
    wait_found(&host, "b c")?;
    host.terminate()?;
    member.api().delete(&format!("{maps}/b"))?;
    host.restart()?;
    wait_found(&host, "c")
}

#[test]
fn cel_keeps_by_expression_and_a_new_expression_reaches_stored_objects() -> Result<()> {
    let author = Author::new()?;
    let pods = Pods::in_namespace("cel")?;
    for (name, tier) in [("cache", "cache"), ("web", "front")] {
        pods.create(&objects::labelled(objects::pod(name), json!({"tier": tier})))?;
    }
    pods.create(&objects::pod("unlabelled"))?;
    let configure = |setting: &str| {
        let settings = json!({setting: "object.metadata.?labels.?tier.orValue('') == 'cache' && member.name == 'east'"});
        author.write("cel.yaml", json!({"settings": settings}).to_string())
    };
    configure("drop")?;
    let host = pods.synced(pods.host(&author))?;
    assert_eq!(pods.names(&host, "")?, ["unlabelled", "web"]);

    configure("keep")?;
    eventually("only the other pod is mirrored", || {
        let names = pods.names(&host, "")?;
        ensure!(names == ["cache"], "there are {names:?}");
        Ok(())
    })
}

#[test]
#[ignore = "slow: installs jco, and compiles a JavaScript engine"]
fn the_typescript_example_labels_pods_with_their_registry() -> Result<()> {
    let author = folder_with_built("TypeScript", "typescript", "registry-label.wasm")?;
    let pods = Pods::in_namespace("typescript")?;
    pods.create(&objects::pod("web"))?;
    author.write("registry-label.yaml", "settings: {label: registry}")?;
    let host = pods.synced(
        pods.host(&author).data_dir(&data_dir_with_compiled(&author, "registry-label.wasm")?),
    )?;
    assert_eq!(pods.get(&host, "web")?["metadata"]["labels"]["registry"], "registry.example.com");

    author.write("registry-label.yaml", "settings: {lable: registry}")?;
    host.process().wait_for_line(&["registry-label", "unknown setting `lable`"]).map(drop)
}

#[test]
#[ignore = "slow: installs componentize-py, and compiles a Python interpreter"]
fn the_python_example_drops_finished_pods() -> Result<()> {
    let author = folder_with_built("Python", "python", "drop-finished.wasm")?;
    let pods = Pods::in_namespace("python")?;
    for name in ["done", "running"] {
        pods.create(&objects::pod(name))?;
    }
    pods.member
        .api()
        .patch(&format!("{}/done/status", pods.path), &json!({"status": {"phase": "Succeeded"}}))?;
    let host = pods.synced(
        pods.host(&author).data_dir(&data_dir_with_compiled(&author, "drop-finished.wasm")?),
    )?;
    assert_eq!(pods.names(&host, "")?, ["running"]);

    author.write("drop-finished.yaml", "settings: {phases: 3}")?;
    host.process().wait_for_line(&["drop-finished", "must be a list"]).map(drop)
}

#[test]
fn argo_rollout_answers_for_a_rollout() -> Result<()> {
    let author = folder_with("argo-rollout")?;
    let rollout = |paused| {
        format!(
            "{{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {{name: web}}, spec: {{replicas: 4, paused: {paused}}}}}"
        )
    };
    author.write("web.yaml", rollout(false))?;
    author.write("live.yaml", rollout(true))?;
    let printed = author.run("run argo-rollout.wasm web.yaml --observed live.yaml --replicas 2")?;
    for line in [r#""count":4"#, "+  replicas: 2", "progressing", "+  paused: true"] {
        assert!(printed.contains(line), "{line} is not in {printed}");
    }
    Ok(())
}

#[test]
#[ignore = "slow: installs Go, and compiles its runtime"]
fn the_go_example_looks_up_asks_a_server_and_counts() -> Result<()> {
    let author = Author::new()?;
    author.run("new transform owners --lang go")?;
    author.copy("plugins/sdk/go/examples/owners/main.go", "owners/main.go")?;
    stdout_of(tools::with_go(&mut author.command("build owners")?)?)?;
    author.write(
        "team.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: owned}}}",
    )?;
    let server = format!("http://{}", serve_owners(None)?);
    let run = "run owners/owners.wasm owners/pod.yaml --lookups team.yaml";
    let configure = |settings, kind| {
        let grants = json!({"http": [server], "lookups": {"mirror": [kind]}});
        author.write(
            "owners/owners.yaml",
            json!({"settings": settings, "grants": grants}).to_string(),
        )
    };
    let settings = json!({"url": format!("{server}/owners")});
    configure(json!({}), "namespaces")?;
    author.refused(run, &["url"])?;
    configure(settings.clone(), "nodes")?;
    author.refused(run, &["denied", "grants.lookups"])?;
    configure(settings, "namespaces")?;
    let printed = author.script(&format!("moorline plugin {run} 2>&1"))?;
    assert!(printed.contains("payments") && printed.contains("counter annotated: 1"), "{printed}");
    Ok(())
}

#[test]
#[ignore = "slow: installs jco and componentize-py, and compiles their runtimes"]
fn new_projects_in_typescript_and_python_build_and_run() -> Result<()> {
    let author = Author::new()?;
    for (language, verdict) in [("ts", "changed"), ("python", "unchanged")] {
        author.run(&format!("new transform my-{language} --lang {language}"))?;
        // Their package managers are set up in the real home.
        let home = std::env::home_dir().unwrap_or_default();
        stdout_of(author.command(&format!("build my-{language}"))?.env("HOME", home))?;
        let printed =
            author.run(&format!("run my-{language}/my-{language}.wasm my-{language}/pod.yaml"))?;
        assert!(printed.contains(&format!("from example: {verdict}")), "{printed}");
    }
    Ok(())
}
