//! The stated limits of what a user sends or saves: met at the limit, and refused far past it with little memory.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Host, escape, eventually, objects, paths, shared_pair, stdout_of};
use serde_json::{Value, json};

const MIB: usize = 1 << 20;

/// What a refusal may add to the host's peak of memory. It may read as much as the limit allows.
const MEMORY_OF_A_REFUSAL: u64 = 128 << 20;

fn refusing<T>(host: &Host, what: &str, refusal: impl FnOnce() -> Result<T>) -> Result<T> {
    let peak = || host.process().usage().map(|usage| usage.peak_resident_bytes);
    let before = peak()?;
    let outcome = refusal().context(what.to_owned())?;
    let added = peak()?.saturating_sub(before);
    ensure!(added < MEMORY_OF_A_REFUSAL, "refusing {what} took {} MiB", added >> 20);
    Ok(outcome)
}

fn numbered(count: usize, prefix: &str, separator: &str) -> String {
    (0..count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_query_is_answered_at_each_limit_and_refused_past_it() -> Result<()> {
    type Build = fn(usize) -> String;
    let cases: [(&str, Build, usize, usize, &str); 7] = [
        (
            "fieldSelector",
            |bytes| format!("a={}", "x".repeat(bytes - 2)),
            32 << 10,
            60 << 10,
            "32768 bytes",
        ),
        ("labelSelector", |count| numbered(count, "!a", ","), 100, 4000, "100 requirements"),
        (
            "labelSelector",
            |count| format!("a in ({})", numbered(count, "", ",")),
            1000,
            6000,
            "1000 values",
        ),
        ("names", |count| numbered(count, "", ","), 1000, 6000, "1000 values"),
        ("fieldSelector", |count| numbered(count, "a", ".") + "=x", 32, 5000, "32 segments"),
        ("orderby", |count| numbered(count, ".a", ","), 8, 4000, "8 fields"),
        ("ownerSeniority", |count| count.to_string(), 10, usize::MAX, "from 0 to 10"),
    ];
    let [east, _] = shared_pair()?;
    east.create_namespace("at-limits")?;
    east.api()
        .create("/api/v1/namespaces/at-limits/configmaps", &objects::config_map("a", json!({})))?;
    for storage in ["sqlite", "memory", "postgres"] {
        let host = Host::builder().member(east).sync("configmaps").storage(storage).start()?;
        host.wait_synced("east", "configmaps")?;
        for (option, build, limit, far, named) in cases {
            let owner = if option == "ownerSeniority" { "&ownerName=a" } else { "" };
            let ask = |size| {
                let query = format!("{option}={}{owner}", escape(&build(size)));
                host.cluster("east")
                    .raw(&format!("/api/v1/namespaces/at-limits/configmaps?{query}"))
            };
            let answer = ask(limit)?;
            assert_eq!(answer.status, 200, "{named} on {storage}: {}", answer.text());
            for size in [limit + 1, far] {
                let answer = refusing(&host, named, || ask(size))?;
                assert!(answer.status == 400 && answer.text().contains(named), "{}", answer.text());
            }
        }
    }
    Ok(())
}

fn marker(name: &str) -> String {
    format!("---\napiVersion: test.io/v1\nkind: Marker\nmetadata: {{name: {name}}}\n")
}

/// Fills a folder to a size, with the Marker `last` at the end.
type Fill = fn(&Path, usize) -> Result<()>;

fn large_file(folder: &Path, bytes: usize) -> Result<()> {
    let last = marker("last");
    let comment = "#".repeat(bytes - last.len() - 1);
    Ok(fs::write(folder.join("large.yaml"), format!("{comment}\n{last}"))?)
}

fn large_tree(folder: &Path, bytes: usize) -> Result<()> {
    const FILE: usize = 16 * MIB;
    let first = folder.join("1.yaml");
    fs::write(&first, "#".repeat(FILE))?;
    (2..bytes / FILE)
        .try_for_each(|number| fs::hard_link(&first, folder.join(format!("{number}.yaml"))))?;
    large_file(folder, FILE)
}

fn many_documents(folder: &Path, count: usize) -> Result<()> {
    let others: String = (1..count).map(|number| marker(&format!("m{number}"))).collect();
    Ok(fs::write(folder.join("many.yaml"), others + &marker("last"))?)
}

fn deep_document(folder: &Path, depth: usize) -> Result<()> {
    let nested = "- ".repeat(depth - 1);
    Ok(fs::write(folder.join("deep.yaml"), format!("{}spec:\n{nested}x\n", marker("last")))?)
}

fn deep_folder(folder: &Path, depth: usize) -> Result<()> {
    // The folder that is filled is itself one below the hub's.
    let bottom = folder.join("a/".repeat(depth - 1));
    fs::create_dir_all(&bottom)?;
    Ok(fs::write(bottom.join("last.yaml"), marker("last"))?)
}

fn many_entries(folder: &Path, count: usize) -> Result<()> {
    (2..count).try_for_each(|number| fs::write(folder.join(number.to_string()), ""))?;
    Ok(fs::write(folder.join("last.yaml"), marker("last"))?)
}

fn wait_said(host: &Host, words: &str) -> Result<()> {
    eventually(&format!("status says `{words}`"), || {
        let status = stdout_of(&mut host.command(&["status"]))?;
        ensure!(status.contains(words), "it says {status}");
        Ok(())
    })
}

fn try_folder(fill: Fill, limit: usize, far: usize, named: &str) -> Result<()> {
    let hub = paths::scratch("manifests")?;
    let aside = paths::scratch("aside")?;
    let host = Host::builder().flag("--manifests", &hub).start()?;
    let move_in = |size: usize| {
        let filled = aside.join(size.to_string());
        fs::create_dir(&filled)?;
        fill(&filled, size)?;
        anyhow::Ok(fs::rename(filled, hub.join("filled"))?)
    };
    move_in(limit)?;
    eventually(&format!("what meets `{named}` is served"), || {
        host.api().get("/apis/test.io/v1/markers/last")
    })?;
    fs::rename(hub.join("filled"), aside.join("met"))?;
    refusing(&host, named, || move_in(far).and_then(|()| wait_said(&host, named)))
}

#[test]
fn a_folder_is_read_at_each_limit_and_refused_far_past_it() -> Result<()> {
    let cases: [(Fill, usize, usize, &str); 5] = [
        (large_file, 16 * MIB, 200 * MIB, "limit of 16 MiB"),
        (many_documents, 20_000, 200_000, "limit of 20000 documents"),
        (deep_document, 100, 1_000_000, "limit of 100 levels"),
        (deep_folder, 32, 1000, "more than 32 folders deep"),
        (many_entries, 50_000, 100_000, "limit of 50000 entries"),
    ];
    cases.into_iter().try_for_each(|(fill, limit, far, named)| try_folder(fill, limit, far, named))
}

#[test]
#[ignore = "slow: reads 256 MiB of YAML twice"]
fn a_tree_is_read_at_its_limit_of_bytes_and_refused_far_past_it() -> Result<()> {
    try_folder(large_tree, 256 * MIB, 100 << 30, "or 256 MiB")
}

#[test]
fn settings_are_read_at_each_limit_and_refused_far_past_it() -> Result<()> {
    let [east, _] = shared_pair()?;
    let file = paths::scratch("settings")?.join("file.yaml");
    let kubeconfig = moorline_tests::kubeconfig(&[east.member()]);
    for (flag, text) in [("--config", "storage: memory\n"), ("--kubeconfig", &kubeconfig)] {
        fs::write(&file, format!("{}\n{text}", "#".repeat(16 * MIB - text.len() - 1)))?;
        let builder = Host::builder().sync("namespaces").flag(flag, &file);
        let builder = if flag == "--config" { builder.member(east) } else { builder };
        builder.start()?.wait_synced("east", "namespaces")?;
        // Sparse, and far more than would fit into memory.
        fs::File::options().write(true).open(&file)?.set_len(1 << 40)?;
        assert!(builder.refusal()?.contains("limit of 16 MiB"), "{flag}");
    }

    let with_namespaces = |count: usize| {
        let names: Value = (0..count).map(|number| format!("n{number}")).collect();
        let members = json!({"east": {"namespaces": names}});
        Host::builder().member(east).sync("configmaps").config("members", members)
    };
    with_namespaces(256).start()?.wait_synced("east", "configmaps")?;
    assert!(with_namespaces(50_000).refusal()?.contains("from 1 to 256"));

    let with_plugins = |count: usize| {
        let folder = paths::scratch("plugins")?;
        (0..count).try_for_each(|number| fs::write(folder.join(format!("p{number}.wasm")), ""))?;
        anyhow::Ok(Host::builder().member(east).sync("namespaces").plugins(&folder))
    };
    with_plugins(256)?.start()?.wait_synced("east", "namespaces")?;
    assert!(with_plugins(20_000)?.refusal()?.contains("limit of 256 plugins"));
    Ok(())
}
