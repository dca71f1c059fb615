//! `push`, `pull` and a pinned `source:`, against a real registry.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpListener;

use anyhow::{Context, Result};
use moorline_tests::{Author, Registry, objects, paths, stdout_of, token_server, tools};
use serde_json::{Value, json};

use super::Pods;
use crate::plugins::wait_plugin;

/// An author who has logged in and pushed a filter, and the reference that pins it.
fn pushed(registry: &Registry) -> Result<(Author, String)> {
    let author = Author::new()?;
    author.write(".docker/config.json", registry.docker_config(Registry::PASSWORD))?;
    author.copy("tests/frozen/1.0.0/transform.wasm", "build/greeter.wasm")?;
    let pinned =
        author.run(&format!("push build/greeter.wasm {}/team/greeter:1", registry.address()))?;
    Ok((author, pinned.trim().into()))
}

fn manifest(registry: &Registry, pinned: &str) -> Result<Value> {
    let (_, digest) = pinned.split_once('@').context("the reference has no digest")?;
    Ok(serde_json::from_slice(&fs::read(registry.file_of(digest))?)?)
}

#[test]
fn a_plugin_is_stored_in_the_wasm_layout_and_comes_back_by_tag_or_digest() -> Result<()> {
    let registry = Registry::start()?;
    let (author, pinned) = pushed(&registry)?;
    let manifest = manifest(&registry, &pinned)?;
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config = registry.file_of(manifest["config"]["digest"].as_str().unwrap());
    let config: Value = serde_json::from_slice(&fs::read(config)?)?;
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_eq!(config["layerDigests"], json!([manifest["layers"][0]["digest"]]));
    assert!(config["component"]["exports"].to_string().contains("moorline:plugin/filter@1.0.0"));

    assert_eq!(author.run(&format!("pull {}/team/greeter:1", registry.address()))?.trim(), pinned);
    // The password would cross a proxy in the clear.
    let silent_proxy = TcpListener::bind("127.0.0.1:0")?;
    let mut pull = author.command(&format!("pull {pinned} -o again.wasm"))?;
    pull.env("HTTP_PROXY", format!("http://{}", silent_proxy.local_addr()?));
    stdout_of(pull.env_remove("NO_PROXY").env_remove("no_proxy"))?;
    let read = |file| fs::read(author.home().join(file));
    assert!(
        read("greeter.wasm")? == read("build/greeter.wasm")?
            && read("again.wasm")? == read("greeter.wasm")?
    );
    assert_eq!(
        author.run(&format!("push again.wasm {}/team/greeter:2", registry.address()))?.trim(),
        pinned
    );
    Ok(())
}

/// The registry's own address, spelt so that the client does not know it for loopback.
fn as_if_remote(text: &str) -> String {
    text.replace("127.0.0.1", "127.1")
}

#[test]
fn a_remote_registry_needs_a_trusted_certificate_or_the_flag() -> Result<()> {
    let author = Author::new()?;
    let plain = Registry::start()?;
    let (secure, authority) = Registry::start_secure()?;
    let push = |registry: &Registry| {
        author.write(
            ".docker/config.json",
            as_if_remote(&registry.docker_config(Registry::PASSWORD)),
        )?;
        anyhow::Ok(format!("push prune {}/prune:1", as_if_remote(&registry.address())))
    };
    author.refused(&push(&secure)?, &["certificate"])?;
    let trusting = |args: &str| stdout_of(author.command(args)?.env("SSL_CERT_FILE", &authority));
    let pinned = trusting(&push(&secure)?)?;
    assert_eq!(trusting(&format!("pull {}", pinned.trim()))?, pinned);

    author.refused(&push(&plain)?, &["cannot be reached"])?;
    author.run(&(push(&plain)? + " --plain-http")).map(drop)
}

#[test]
fn a_credential_helper_is_asked_for_the_password() -> Result<()> {
    let registry = Registry::start()?;
    let (author, pinned) = pushed(&registry)?;
    let answer = json!({"Username": Registry::USER, "Secret": Registry::PASSWORD});
    author.write("docker-credential-lab", format!("#!/bin/sh\nread -r _\necho '{answer}'\n"))?;
    author.write(".docker/config.json", r#"{"credsStore": "lab"}"#)?;
    author.script(&format!(
        "chmod +x docker-credential-lab; PATH=$HOME:$PATH moorline plugin pull {pinned}"
    ))?;
    assert!(author.home().join("greeter.wasm").is_file());
    Ok(())
}

#[test]
fn a_registry_with_tokens_takes_an_identity_token_or_none_if_the_helper_is_missing() -> Result<()> {
    let registry = Registry::start_with_tokens()?;
    let author = Author::new()?;
    let log_in = |token: &str| {
        let config = json!({"auths": {registry.address(): {"identitytoken": token}}});
        author.write(".docker/config.json", config.to_string())
    };
    let push = format!("push prune {}/{}:1", registry.address(), token_server::REPOSITORY);
    log_in("expired")?;
    author.refused(&push, &["docker login"])?;
    log_in(token_server::IDENTITY_TOKEN)?;
    let pinned = author.run(&push)?;
    let pull = format!("pull {}", pinned.trim());
    assert_eq!(author.run(&pull)?, pinned);
    author.write(".docker/config.json", r#"{"credsStore": "not-installed"}"#)?;
    assert_eq!(author.run(&pull)?, pinned);
    author.refused(&push, &["docker login"])?;
    Ok(())
}

#[test]
fn a_manifest_that_never_ends_is_refused() -> Result<()> {
    // A real registry does not store one.
    let registry = TcpListener::bind("127.0.0.1:0")?;
    let pull = format!("pull {}/team/greeter:1", registry.local_addr()?);
    std::thread::spawn(move || {
        let (mut client, _) = registry.accept()?;
        _ = client.read(&mut [0; 4096])?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        io::copy(&mut io::repeat(b' '), &mut client)
    });
    Author::new()?.refused(&pull, &["limit of 4 MiB"])?;
    Ok(())
}

#[test]
fn a_failed_transfer_says_why_and_leaves_the_file_alone() -> Result<()> {
    let mut registry = Registry::start()?;
    let (author, pinned) = pushed(&registry)?;
    let repository = format!("{}/team/greeter", registry.address());
    let pull = format!("pull {pinned}");
    author.write("greeter.wasm", "the old file")?;
    author.refused(&format!("pull {repository}:9"), &["greeter:9", "does not have it"])?;
    author.refused(&format!("push greeter.wasm {repository}:2"), &["not WebAssembly"])?;

    let layer =
        registry.file_of(manifest(&registry, &pinned)?["layers"][0]["digest"].as_str().unwrap());
    let mut wasm = fs::read(&layer)?;
    *wasm.last_mut().unwrap() ^= 1;
    fs::write(&layer, wasm)?;
    author.refused(&pull, &["does not have the digest"])?;
    fs::File::create(&layer)?.set_len(129 << 20)?;
    author.refused(&pull, &["larger than the limit"])?;

    for (config, word) in [
        (registry.docker_config("wrong"), "docker login"),
        ("{}".into(), "docker login"),
        ("{".into(), "config.json"),
    ] {
        author.write(".docker/config.json", config)?;
        author.refused(&pull, &[word])?;
        author.refused(&format!("push build/greeter.wasm {repository}:2"), &[word])?;
    }
    author.write(".docker/config.json", "{}")?;
    registry.stop();
    author.refused(&pull, &["cannot be reached"])?;
    assert_eq!(fs::read_to_string(author.home().join("greeter.wasm"))?, "the old file");
    Ok(())
}

#[test]
fn the_host_runs_a_pinned_source_also_after_the_registry_has_gone() -> Result<()> {
    let mut registry = Registry::start()?;
    let pods = Pods::in_namespace("pinned-source")?;
    let (author, pinned) = pushed(&registry)?;
    pods.create(&objects::pod("first"))?;
    author.write(
        "greeter.yaml",
        json!({"source": pinned, "settings": {"greeting": "ahoy"}}).to_string(),
    )?;
    let mut host =
        pods.synced(pods.host(&author).env("DOCKER_CONFIG", author.home().join(".docker")))?;
    assert_eq!(pods.get(&host, "first")?["metadata"]["labels"]["greeting"], "ahoy");

    host.kill();
    registry.stop();
    pods.create(&objects::pod("second"))?;
    host.restart()?;
    let second =
        moorline_tests::eventually("the second pod arrives", || pods.get(&host, "second"))?;
    assert_eq!(second["metadata"]["labels"]["greeting"], "ahoy");

    author.write("greeter.yaml", format!("source: {}/team/greeter:1", registry.address()))?;
    host.process().wait_for_line(&["greeter", "not pinned by digest"]).map(drop)
}

/// Runs cosign in the author's folder.
fn cosign(author: &Author, args: &str) -> Result<()> {
    let cosign = tools::program("cosign", "cosign=3")?;
    author.script(&format!("COSIGN_PASSWORD= '{}' {args}", cosign.display())).map(drop)
}

/// `flags` choose the format. It speaks to nothing but the registry.
fn sign(author: &Author, key: &str, pinned: &str, flags: &str) -> Result<()> {
    let offline = "--use-signing-config=false --tlog-upload=false --allow-http-registry --yes";
    cosign(author, &format!("sign --key {key}.key {offline} {flags} {pinned}"))
}

#[test]
fn a_pull_with_a_key_takes_only_what_that_key_has_signed() -> Result<()> {
    for format in ["--new-bundle-format=true", "--new-bundle-format=false"] {
        let registry = Registry::start()?;
        let (author, pinned) = pushed(&registry)?;
        for key in ["ours", "theirs"] {
            cosign(&author, &format!("generate-key-pair --output-key-prefix {key}"))?;
        }
        let pull = format!("pull {pinned} --key ours.pub");
        author.refused(&pull, &["no signature"])?;
        sign(&author, "theirs", &pinned, format)?;
        author.refused(&pull, &["none of the trusted keys"])?;
        author.refused(&format!("pull {pinned} --key ours.key"), &["ours.key", "cosign.pub"])?;
        assert!(!author.home().join("greeter.wasm").exists());
        sign(&author, "ours", &pinned, format)?;
        assert_eq!(author.run(&pull)?.trim(), pinned, "{format}");
    }
    Ok(())
}

#[test]
fn a_host_with_keys_runs_no_unsigned_source_not_even_one_that_it_ran_before() -> Result<()> {
    let mut registry = Registry::start()?;
    let pods = Pods::in_namespace("signed-source")?;
    let (author, pinned) = pushed(&registry)?;
    cosign(&author, "generate-key-pair")?;
    author.write(
        "greeter.yaml",
        json!({"source": pinned, "settings": {"greeting": "ahoy"}}).to_string(),
    )?;
    let builder = pods.host(&author).env("DOCKER_CONFIG", author.home().join(".docker"));
    let builder = builder.data_dir(&paths::scratch("data")?);
    pods.synced(builder.clone())?.terminate()?;

    assert!(
        builder
            .clone()
            .config("pluginKeys", json!([]))
            .refusal()?
            .contains("`pluginKeys` is empty")
    );
    let mut host =
        builder.config("pluginKeys", json!([author.home().join("cosign.pub")])).start()?;
    wait_plugin(&host, "greeter", "Blocking", &["no signature", "cosign sign"])?;
    sign(&author, "cosign", &pinned, "")?;
    wait_plugin(&host, "greeter", "Running", &[])?;
    registry.stop();
    host.restart()?;
    wait_plugin(&host, "greeter", "Running", &[]).map(drop)
}
