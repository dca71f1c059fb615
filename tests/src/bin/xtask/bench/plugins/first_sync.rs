//! What a sink, or a filter that makes a lookup for each pod, adds to the first sync.

use std::fs;
use std::path::Path;

use anyhow::Result;
use moorline_tests::{Host, guest, paths, pods};
use serde_json::json;

use super::RUNS;
use crate::bench::sync::{Measurement, measure};
use crate::bench::{Storage, cluster_with_pods, mebibytes};

pub fn run(program: &Path, baseline: Option<&Path>, count: usize) -> Result<()> {
    let cluster = cluster_with_pods(count)?;
    for namespace in cluster.api().items("/api/v1/namespaces")? {
        let path = format!("/api/v1/namespaces/{}", moorline_tests::objects::name(&namespace));
        cluster.api().patch(&path, &json!({"metadata": {"labels": {"owner": "shop"}}}))?;
    }
    let plain = Host::builder().program(program).member(&cluster).sync("pods,namespaces");
    let with = |name: &str, folder: &str, config: serde_json::Value| {
        let plugins = paths::scratch("plugins")?;
        fs::copy(guest::build(folder)?, plugins.join(format!("{name}.wasm")))?;
        fs::write(plugins.join(format!("{name}.yaml")), config.to_string())?;
        anyhow::Ok(plain.clone().plugins(&plugins))
    };
    let lookup = |label| {
        let config = json!({"settings": {"labels": [label]}, "grants": {"lookups": {"mirror": ["namespaces"]}}});
        with("filter", "examples/namespace-labels", config)
    };
    let mut hosts = vec![
        ("No plugin of one's own", plain.clone()),
        (
            "A sink that discards its events",
            with("sink", "tests/guests/discard", json!({"match": {"kinds": ["Pod"]}}))?,
        ),
        ("A filter with a lookup for each pod", lookup("absent")?),
        ("The same, and it labels each pod", lookup("owner")?),
    ];
    hosts.extend(baseline.map(|program| ("The baseline", plain.clone().program(program))));
    let mut runs = Vec::from_iter(hosts.iter().map(|_| Vec::new()));
    // The first round only compiles the plugins.
    for round in 0..=RUNS {
        for ((_, host), runs) in hosts.iter().zip(&mut runs) {
            runs.extend(
                Some(measure(host, &cluster, Storage::Sqlite, count)?).filter(|_| round > 0),
            );
        }
    }
    println!("\nFirst sync of {count} pods in {} namespaces, {RUNS} runs each\n", pods::NAMESPACES);
    println!(
        "| Host | Median CPU | Range | Beside the first | Peak memory |\n|---|---|---|---|---|"
    );
    runs.iter_mut().for_each(|runs| runs.sort_by_key(|it: &Measurement| it.host_cpu));
    for ((name, _), own) in hosts.iter().zip(&runs) {
        let [least, median, most] =
            [0, RUNS / 2, RUNS - 1].map(|index| own[index].host_cpu.as_secs_f64());
        let added = (median / runs[0][RUNS / 2].host_cpu.as_secs_f64() - 1.0) * 100.0;
        let memory = mebibytes(own[RUNS / 2].peak_bytes);
        println!(
            "| {name} | {median:.2} s | {least:.2} to {most:.2} | {added:+.0}% | {memory:.0} MiB |"
        );
    }
    Ok(())
}
