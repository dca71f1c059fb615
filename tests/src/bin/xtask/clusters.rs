//! Runs the tutorial's practice clusters.

use std::sync::mpsc;

use anyhow::Result;
use moorline_tests::practice::PracticeClusters;
use moorline_tests::tools;

pub fn run() -> Result<()> {
    eprintln!("Starting two control planes, east and west");
    let clusters = PracticeClusters::start()?;
    let programs = tools::kubernetes()?.kubectl.with_file_name("");
    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || stop.send(()).unwrap_or_default())?;
    println!(
        "\nThey are ready. In another terminal:\n\n  export KUBECONFIG='{}' PATH=\"$PATH\":'{}'\n\nCtrl-C stops them and removes their data.",
        clusters.kubeconfig.display(),
        programs.display()
    );
    clusters.run(&stopped);
    Ok(())
}
