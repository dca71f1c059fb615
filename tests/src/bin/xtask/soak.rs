//! Whether anything that the host holds keeps growing while its members and its hub keep changing.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use moorline_tests::Host;
use moorline_tests::faults::{HISTORY, World};

use crate::cargo::HostChoice;

/// Between two changes of one member.
const PAUSE: Duration = Duration::from_millis(100);
const BETWEEN_SAMPLES: Duration = Duration::from_secs(2);

/// The first quarter is for warming up, and must be long enough for the host's history to fill.
const MIN_MINUTES: u64 = 4 * 2 * HISTORY.as_secs() / 60;

const KIB: f64 = 1024.0;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// How long to run
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(MIN_MINUTES..100_000))]
    minutes: u64,
    /// Fixes the changes
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct Gauge {
    name: &'static str,
    read: fn(&Host) -> Result<f64>,
    /// By how much it may rise and still count as flat.
    noise: f64,
}

const GAUGES: [Gauge; 6] = [
    Gauge {
        name: "Memory, KiB",
        read: |host| Ok(host.process().usage()?.resident_bytes as f64 / KIB),
        noise: 2048.0,
    },
    Gauge {
        name: "Descriptors",
        read: |host| Ok(host.process().descriptors()? as f64),
        noise: 4.0,
    },
    Gauge { name: "Threads", read: |host| Ok(host.process().threads()? as f64), noise: 4.0 },
    Gauge { name: "Tasks", read: tasks, noise: 8.0 },
    Gauge { name: "Database, KiB", read: |host| file_size(host, "mirror.db"), noise: 128.0 },
    // It fills to 32 MiB and is written over, or cut when changes pause.
    Gauge { name: "Its log, KiB", read: |host| file_size(host, "mirror.db-wal"), noise: 32768.0 },
];

pub fn run(options: &Options) -> Result<()> {
    let world = World::start(&options.host.resolve()?, options.seed)?;
    let start = Instant::now();
    let length = Duration::from_secs(options.minutes * 60);
    let mut samples = GAUGES.map(|_| Vec::new());
    eprintln!("Sampling for {} minutes", options.minutes);
    let changes = world.churn_while(PAUSE, || {
        while start.elapsed() < length {
            thread::sleep(BETWEEN_SAMPLES);
            for (gauge, samples) in GAUGES.iter().zip(&mut samples) {
                samples.push((gauge.read)(&world.host())?);
            }
        }
        Ok(())
    });
    let changes = changes.with_context(|| world.account())?;
    let load = world.host().process().usage()?.cpu.div_duration_f64(start.elapsed());

    println!("{changes} changes, for which the host used {:.0}% of a core\n", load * 100.0);
    println!(
        "| Median in quarter | 1 | 2 | 3 | 4 | May rise from 2 to 4 by |\n|---|---|---|---|---|---|"
    );
    let mut growing = Vec::new();
    for (Gauge { name, noise, .. }, samples) in GAUGES.iter().zip(&samples) {
        let cells = quarters(samples).map(|median| format!("{median:.0}")).join(" | ");
        println!("| {name} | {cells} | {noise} |");
        if !is_flat(samples, *noise) {
            growing.push(name);
        }
    }
    world.verify().with_context(|| world.account())?;
    ensure!(growing.is_empty(), "with seed {}, these are not flat: {growing:?}", options.seed);
    println!("\nAll are flat, and the host is in step with the clusters.");
    Ok(())
}

fn tasks(host: &Host) -> Result<f64> {
    let metrics = host.api().raw("/metrics")?.text();
    let value =
        metrics.lines().find_map(|line| line.strip_prefix("moorline_tasks")?.rsplit(' ').next());
    Ok(value.context("the host has no metric moorline_tasks")?.parse()?)
}

fn file_size(host: &Host, name: &str) -> Result<f64> {
    Ok(fs::metadata(host.data_dir().join("sql").join(name))?.len() as f64 / KIB)
}

/// The median of each quarter.
fn quarters(samples: &[f64]) -> [f64; 4] {
    [0, 1, 2, 3].map(|quarter| {
        let mut part =
            samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4].to_vec();
        part.sort_by(f64::total_cmp);
        part[part.len() / 2]
    })
}

fn is_flat(samples: &[f64], noise: f64) -> bool {
    let [_, warm, _, last] = quarters(samples);
    last <= warm + noise
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_leak_is_not_flat_but_warming_up_and_spikes_are() {
        let verdict = |shape: fn(f64) -> f64| {
            is_flat(&(0..100).map(f64::from).map(shape).collect::<Vec<_>>(), 4.0)
        };
        assert!(verdict(|time| time.min(25.0)));
        assert!(verdict(|time| if time > 95.0 { 1000.0 } else { time % 5.0 }));
        assert!(!verdict(|time| time / 10.0));
        assert!(!verdict(|time| if time > 70.0 { 5.0 } else { 0.0 }));
    }
}
