//! The first sync of a very large fleet, from a scripted member, beside that of a smaller one.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::Host;

use super::scripted::Scripted;
use super::{allow_many_files, mebibytes, size_of_files};
use crate::cargo::HostChoice;

const SYNC_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// The sizes of fleet to measure
    #[arg(long, value_delimiter = ',', default_value = "100,1000")]
    members: Vec<usize>,
    /// How many pods each member holds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    pods: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    let pods = options.pods as usize;
    allow_many_files()?;
    let server = Scripted::start(pods)?;
    let builder = Host::builder().program(&program).sync("pods");
    builder.clone().member(server.member("warm")).start()?.quiet().wait_synced("warm", "pods")?;
    println!("| Scripted members | Pods | Time | Host CPU | Peak memory | Database |");
    println!("|---|---|---|---|---|---|");
    for &count in &options.members {
        let names: Vec<_> = (0..count).map(|number| format!("m{number}")).collect();
        let start = Instant::now();
        let host = builder.clone().members(names.iter().map(|name| server.member(name))).start()?;
        let mut host = host.quiet();
        for name in &names {
            while let Err(error) = host.check_synced(name, "pods") {
                ensure!(start.elapsed() < SYNC_TIMEOUT, "{name} has not synced: {error}");
                thread::sleep(Duration::from_millis(250));
            }
        }
        let time = start.elapsed();
        let usage = host.process().usage()?;
        let all = count * pods;
        let list = host.fleet().get("/api/v1/pods?limit=1&withRemainingCount=true")?;
        let others = &list["metadata"]["remainingItemCount"];
        ensure!(*others == all - 1, "the host holds one and {others} of {all} pods");
        ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
        let [peak, disk] =
            [usage.peak_resident_bytes, size_of_files(&host.data_dir().join("sql"))?]
                .map(mebibytes);
        println!(
            "| {count} | {all} | {time:.0?} | {:.0?} | {peak:.0} MiB | {disk:.0} MiB |",
            usage.cpu
        );
        fs::remove_dir_all(host.data_dir())?;
    }
    Ok(())
}
