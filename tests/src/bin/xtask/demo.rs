//! Two real control planes, workloads that keep changing, and the host mirroring both and propagating to them.

mod tries;
mod workloads;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::{Browser, Cluster, Host, eventually, kubeconfig, paths, tools};

use self::tries::{Shell, TRIES};
use self::workloads::Shop;
use crate::cargo::HostChoice;

const TICK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Run the suggested commands, check their answers, and exit
    #[arg(long)]
    check: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    eprintln!("Starting two control planes, east and west");
    let mut clusters = [Cluster::start("east")?, Cluster::start("west")?];
    let mut shops = [Shop::open(&clusters[0])?, Shop::open(&clusters[1])?];

    eprintln!("Starting {}", program.display());
    let dir = paths::scratch("demo")?;
    let manifests = dir.join("manifests");
    let members = dir.join("members.yaml");
    paths::copy_files(&paths::workspace().join("examples/storefront"), &manifests)?;
    for name in ["status-page", "failover"] {
        paths::copy_files(&paths::workspace().join("examples").join(name), &manifests.join(name))?;
    }
    fs::write(&members, kubeconfig(&clusters.each_ref().map(Cluster::member)))?;
    let host = Host::builder().program(&program).flag("--kubeconfig", members);
    let host = host.env("PATH", tools::path_with(&[tools::kubernetes()?.kubectl])?);
    let mut host = host.flag("--manifests", manifests).arg("--propagate").start()?;
    for cluster in &clusters {
        host.wait_synced(cluster.name(), workloads::RESOURCES)?;
        let mirrored = host.cluster(cluster.name());
        eventually("the application has arrived", || {
            mirrored.get("/api/v1/namespaces/storefront/configmaps/greeting")?;
            mirrored.get("/apis/apps/v1/namespaces/storefront/deployments/storefront")
        })?;
    }
    host = host.quiet();
    let shell = Shell::new(&host, dir.clone())?;
    let kubeconfigs = clusters.each_ref().map(Cluster::kubeconfig);

    let (stop, stopped) = mpsc::channel();
    let mut keep_changing = move || {
        let mut are_stopped = [false; 2];
        while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            for ((cluster, shop), is_stopped) in
                clusters.iter_mut().zip(&mut shops).zip(&mut are_stopped)
            {
                let is_to_stop = dir.join(format!("stop-{}", cluster.name())).exists();
                match (std::mem::replace(is_stopped, is_to_stop), is_to_stop) {
                    (false, false) => shop.change()?,
                    (false, true) => cluster.stop(),
                    (true, false) => cluster.restart()?,
                    (true, true) => {}
                }
            }
        }
        anyhow::Ok(())
    };
    if options.check {
        let changes = thread::spawn(keep_changing);
        let checked = TRIES.iter().try_for_each(|attempt| shell.check(attempt));
        drop(stop);
        changes.join().expect("the workloads return their errors")?;
        checked?;
        let browser = Browser::start()?;
        browser.open(&host.console_link()?)?;
        browser.wait_for(&["Overview", "east", "west"])?;
        println!("All {} commands answered as they should.", TRIES.len());
    } else {
        ctrlc::set_handler(move || stop.send(()).unwrap_or_default())?;
        println!(
            "\nMoorline mirrors both, and propagates the folder `manifests`, which you can edit. In another terminal:\n\n  {}",
            shell.setup
        );
        for attempt in TRIES {
            println!("\n  # {}\n  {}", attempt.shows, attempt.command);
        }
        println!("\nThe members themselves:\n");
        for kubeconfig in kubeconfigs {
            println!("  kubectl --kubeconfig {} get pods -n shop", kubeconfig.display());
        }
        println!(
            "\nThe console. The link works once, and `moorline console` makes another:\n\n  {}",
            host.console_link()?
        );
        println!("\nCtrl-C stops everything and removes its data.");
        keep_changing()?;
    }
    ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
    Ok(())
}
