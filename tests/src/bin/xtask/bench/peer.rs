//! Moorline beside Clusterpedia: the same member and the same requests, in turns, several times over.

mod clusterpedia;
mod contender;
mod report;
mod trial;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use moorline_tests::{Host, events};

use self::clusterpedia::{Clusterpedia, Listing};
use self::contender::Moorline;
use self::report::Report;
use self::trial::Trial;
use super::{chart, cluster_with_pods};
use crate::cargo::HostChoice;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// A folder with Clusterpedia's `apiserver` and `clustersynchro-manager`, built with SQLite
    #[arg(long, value_name = "DIR")]
    clusterpedia: Option<PathBuf>,
    /// How many pods the member holds
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1000..))]
    pods: u32,
    /// How many turns each has
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Draw the ratios into this SVG file
    #[arg(long, value_name = "FILE", requires = "clusterpedia")]
    chart: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let peer = options.clusterpedia.as_deref().map(clusterpedia::Programs::find).transpose()?;
    let program = options.host.resolve()?;
    let member = cluster_with_pods(options.pods as usize)?;
    events::create_family(&member)?;
    let host = Host::builder().program(&program).member(&member);
    // Compiling the plugins is paid once per installation, not per sync.
    host.clone().sync("namespaces").start()?.quiet().wait_synced(member.name(), "namespaces")?;

    let trial = Trial::new(&member, options.pods as usize);
    let mut report = Report::default();
    for run in 1..=options.runs {
        eprintln!("Run {run}: Moorline");
        let ours = trial.run(&mut Moorline::new(&host))?;
        if let Some(programs) = &peer {
            for listing in [Listing::Default, Listing::Paged] {
                eprintln!("Run {run}: Clusterpedia, {listing:?}");
                let theirs = trial.run(&mut Clusterpedia::new(programs, listing, &member)?)?;
                for (ours, theirs) in ours.searches.iter().zip(&theirs.searches) {
                    ensure!(
                        ours.answer == theirs.answer,
                        "the answers to `{}` differ:\n{:?}\n{:?}",
                        ours.name,
                        ours.answer,
                        theirs.answer
                    );
                }
                report.theirs.entry(listing).or_default().push(theirs);
            }
        }
        report.ours.push(ours);
    }
    report.print();
    if let Some(path) = &options.chart {
        let title =
            format!("Clusterpedia's cost as a multiple of Moorline's, on {} pods", options.pods);
        fs::write(path, chart::draw(&title, &report.ratios()))?;
    }
    Ok(())
}
