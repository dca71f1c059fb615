//! What plugins cost: a call, a load from the cache, many reloads, many plugins, and a first sync.

mod first_sync;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use moorline_tests::{Author, Cluster, Host, eventually, guest, paths, pods};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{cluster_with_pods, mebibytes};
use crate::cargo::HostChoice;

const PODS: usize = 100;
const RUNS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How many times to replace a running filter
    #[arg(long, default_value_t = 200)]
    reloads: usize,
    /// How many filters to load at once
    #[arg(long, default_value_t = 50)]
    plugins: usize,
    /// How many pods the first sync has
    #[arg(long, default_value_t = 20_000)]
    pods: usize,
    /// Another `moorline` binary, whose first sync is measured too
    #[arg(long)]
    baseline: Option<std::path::PathBuf>,
}

struct Bench {
    program: std::path::PathBuf,
    cluster: Cluster,
    filter: Vec<u8>,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let filter = fs::read(guest::build("examples/pass-through")?)?;
    let bench = Bench { program, cluster: cluster_with_pods(PODS)?, filter };
    println!(
        "A pass-through filter of {} KiB, beside a member with {PODS} pods\n",
        bench.filter.len() >> 10
    );
    println!("| Measure | Result |\n|---|---|");
    bench.calls()?;
    bench.reloads(options.reloads)?;
    bench.many(options.plugins)?;
    let Bench { program, cluster, .. } = bench;
    drop(cluster);
    first_sync::run(&program, options.baseline.as_deref(), options.pods)
}

impl Bench {
    fn calls(&self) -> Result<()> {
        let author = Author::with_program(&self.program)?;
        author.write("filter.wasm", &self.filter)?;
        let objects = (0..PODS).map(|number| Ok(self.cluster.api().raw(&pods::path(number))?.body));
        author.write("pods.json", objects.collect::<Result<Vec<_>>>()?.concat())?;
        let runs = (0..RUNS).map(|_| {
            Ok(serde_json::from_str(&author.run("bench filter.wasm pods.json -o json")?)?)
        });
        let reports = runs.collect::<Result<Vec<Value>>>()?;
        for (measure, pointer, unit) in [
            (
                &*format!("Mean call, on pods of {} bytes", reports[0]["meanObjectBytes"]),
                "/functions/0/meanMicros",
                "µs",
            ),
            ("Compiling", "/compileMillis", "ms"),
            ("Loading from the cache, until ready for calls", "/cachedLoadMillis", "ms"),
        ] {
            let values = reports
                .iter()
                .map(|report| report.pointer(pointer)?.as_f64())
                .collect::<Option<Vec<_>>>();
            let mut values = values.with_context(|| format!("a report lacks {pointer}"))?;
            values.sort_by(f64::total_cmp);
            let least = values[0];
            let median = values[RUNS / 2];
            let most = values[RUNS - 1];
            println!("| {measure} | {median:.1} {unit} ({least:.1} to {most:.1} in {RUNS} runs) |");
        }
        Ok(())
    }

    fn reloads(&self, count: usize) -> Result<()> {
        let folder = paths::scratch("plugins")?;
        let host = self.host(&folder)?;
        let mut memory = Vec::new();
        for version in 0..=count {
            let digest = self.install(&folder, "filter", version)?;
            self.wait_until_filtering(&host, "filter", &digest, version + 1)?;
            if version % count.div_ceil(4).max(1) == 0 {
                memory.push(format!("{:.1} MiB after {version}", resident(&host)?));
            }
        }
        println!("| Resident memory over {count} reloads | {} |", memory.join(", "));
        Ok(())
    }

    fn many(&self, count: usize) -> Result<()> {
        let folder = paths::scratch("plugins")?;
        let host = self.host(&folder)?;
        let before = resident(&host)?;
        let name = |number| format!("filter-{number}");
        let digests = (0..count)
            .map(|number| self.install(&folder, &name(number), number))
            .collect::<Result<Vec<_>>>()?;
        for (number, digest) in digests.iter().enumerate() {
            self.wait_until_filtering(&host, &name(number), digest, 1)?;
        }
        let after = resident(&host)?;
        println!(
            "| Resident memory that {count} filters add | {:.1} MiB, from {before:.1} to {after:.1} |",
            after - before
        );
        Ok(())
    }

    /// It starts from the cache, since memory left over from compiling would hide what plugins add.
    fn host(&self, folder: &Path) -> Result<Host> {
        let host = Host::builder()
            .program(&self.program)
            .member(&self.cluster)
            .sync("pods")
            .plugins(folder);
        let mut host = host.start()?.quiet();
        host.restart()?;
        host.wait_synced(self.cluster.name(), "pods")?;
        Ok(host)
    }

    /// Writes the filter with a custom section that no other version has, so that nothing is shared between them.
    fn install(&self, folder: &Path, name: &str, version: usize) -> Result<String> {
        let wasm = [&self.filter[..], b"\x00\x0a\x01v", &(version as u64).to_le_bytes()].concat();
        fs::write(folder.join(".next"), &wasm)?;
        fs::rename(folder.join(".next"), folder.join(format!("{name}.wasm")))?;
        Ok(format!("sha256:{}", hex::encode(Sha256::digest(wasm))))
    }

    /// Waits until this version runs and the pods have been through the plugin so many times.
    fn wait_until_filtering(
        &self,
        host: &Host,
        name: &str,
        digest: &str,
        times: usize,
    ) -> Result<()> {
        eventually(&format!("{name} filters the pods"), || {
            let status =
                &host.api().get(&format!("/apis/moorline.io/v1alpha1/plugins/{name}"))?["status"];
            ensure!(
                status["digest"] == digest
                    && status["calls"].as_u64() >= Some((times * PODS) as u64),
                "it is at {status}"
            );
            host.check_synced(self.cluster.name(), "pods")
        })
    }
}

fn resident(host: &Host) -> Result<f64> {
    Ok(mebibytes(host.process().usage()?.resident_bytes))
}
