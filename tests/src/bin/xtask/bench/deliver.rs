//! What propagation from a folder costs the host at the size of a large fleet, whose members are scripted.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use moorline_tests::{Host, eventually_within, objects, paths};
use serde_json::{Map, Value, json};

use super::propagate::{NAMESPACE, template, wait_until_settled, write};
use super::scripted::Scripted;
use super::{allow_many_files, mebibytes, percentile};
use crate::cargo::HostChoice;

const TIMEOUT: Duration = Duration::from_secs(1800);
/// Long enough for all that follows from an edit.
const REST: Duration = Duration::from_secs(2);
const EDITS: u32 = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// Another binary to measure in the same run
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Each is TEMPLATESxMEMBERS, or TEMPLATESxPLACEDxMEMBERS if a template goes to only some members
    #[arg(long, value_delimiter = ',', default_value = "1000x100,20x500,1000x100x1000", value_parser = Shape::parse)]
    shapes: Vec<Shape>,
}

#[derive(Clone, Copy)]
struct Shape {
    templates: u32,
    /// How many members get each template.
    placed: u32,
    members: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    allow_many_files()?;
    for program in options.baseline.iter().chain([&program]) {
        // Compiling the plugins is paid once for each installation.
        let server = Scripted::start(2)?;
        let host = Host::builder().program(program).sync("pods").member(server.member("warm"));
        host.start()?.quiet().wait_synced("warm", "pods")?;
    }
    println!(
        "| Templates, each one's members, scripted members | Binary | Time | CPU | Peak memory | An edit: delay, CPU, written | A restart: CPU, writes to members |"
    );
    println!("|---|---|---|---|---|---|---|");
    for shape in &options.shapes {
        let baseline = options.baseline.iter().map(|path| ("baseline", path));
        for (title, program) in baseline.chain([("this", &program)]) {
            let Shape { templates, placed, members } = shape;
            println!(
                "| {templates}, {placed}, {members} | {title} | {} |",
                measure(program, *shape)?
            );
        }
    }
    Ok(())
}

impl Shape {
    fn parse(text: &str) -> Result<Self> {
        let numbers = text.split('x').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        let shape = match numbers[..] {
            [templates, members] => Some(Self { templates, placed: members, members }),
            [templates, placed, members] => Some(Self { templates, placed, members }),
            _ => None,
        };
        let is_sound = |it: &Self| {
            !numbers.contains(&0)
                && it.members.is_multiple_of(it.placed)
                && it.templates >= it.groups()
        };
        shape.filter(is_sound).context("write such as 1000x100, or 1000x100x1000")
    }

    /// Each has its members, its templates and a policy.
    fn groups(self) -> u32 {
        self.members / self.placed
    }

    fn template(self, number: u32, version: &str) -> Value {
        objects::labelled(template(number, version), self.labels(number))
    }

    fn labels(self, number: u32) -> Value {
        json!({"group": (number % self.groups()).to_string()})
    }

    fn policy(self, group: u32) -> Value {
        let selector = json!({"matchLabels": self.labels(group)});
        json!({
            "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy",
            "metadata": {"name": format!("group-{group}"), "namespace": NAMESPACE},
            "spec": {
                "resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selector}],
                "placement": {"clusterAffinity": {"labelSelector": selector}},
            },
        })
    }
}

/// Returns the cells of a row.
fn measure(program: &Path, shape: Shape) -> Result<String> {
    let server = Scripted::start(2)?;
    let folder = paths::scratch("manifests")?;
    let names: Vec<_> = (0..shape.members).map(|number| format!("m{number}")).collect();
    let labels = (0..)
        .zip(&names)
        .map(|(number, name)| (name.clone(), json!({"labels": shape.labels(number)})));
    let builder = Host::builder()
        .program(program)
        .sync("pods")
        .flag("--manifests", &folder)
        .arg("--propagate");
    let builder = builder.config("members", labels.collect::<Map<_, _>>().into());
    let mut host =
        builder.members(names.iter().map(|name| server.writable_member(name))).start()?.quiet();
    names.iter().try_for_each(|name| host.wait_synced(name, "pods"))?;

    let staged = paths::scratch("staged")?;
    (0..shape.groups()).try_for_each(|group| write(&staged, &shape.policy(group)))?;
    (0..shape.templates).try_for_each(|number| write(&staged, &shape.template(number, "first")))?;
    let cpu = |host: &Host| host.process().usage().map(|usage| usage.cpu);
    let before = cpu(&host)?;
    let start = Instant::now();
    fs::rename(staged, folder.join(NAMESPACE))?;
    // Each member also gets the namespace.
    let mut writes = (shape.templates * shape.placed + shape.members) as usize;
    wait_for(&server, writes)?;
    wait_until_settled(&host, shape.templates)?;
    let time = start.elapsed();
    thread::sleep(REST);
    let first_cpu = cpu(&host)? - before;
    let peak = mebibytes(host.process().usage()?.peak_resident_bytes);

    thread::sleep(REST * 2);
    let before = cpu(&host)?;
    thread::sleep(REST);
    let idle_share = (cpu(&host)? - before).div_duration_f64(REST);
    let before = (cpu(&host)?, bytes_written(&host)?, Instant::now());
    let mut delays = Vec::new();
    for edit in 0..EDITS {
        let start = Instant::now();
        write(&folder.join(NAMESPACE), &shape.template(0, &edit.to_string()))?;
        writes += shape.placed as usize;
        wait_for(&server, writes)?;
        delays.push(start.elapsed());
        thread::sleep(REST);
    }
    let edit_cpu =
        (cpu(&host)? - before.0).saturating_sub(before.2.elapsed().mul_f64(idle_share)) / EDITS;
    let written = mebibytes((bytes_written(&host)? - before.1) / u64::from(EDITS));
    let delay = percentile(&mut delays, 50);

    ensure!(host.terminate()?.success(), "the host did not stop cleanly:\n{}", host.log());
    host.restart()?;
    eventually_within(TIMEOUT, "the host has looked at every Work", || {
        let before = cpu(&host)?;
        thread::sleep(REST);
        let share = (cpu(&host)? - before).div_duration_f64(REST);
        ensure!(share < idle_share * 1.5 + 0.02, "it is busy");
        wait_until_settled(&host, shape.templates)
    })?;
    let restart = format!("{:.1?}, {}", cpu(&host)?, server.writes() - writes);
    host.kill();
    fs::remove_dir_all(host.data_dir())?;
    Ok(format!(
        "{time:.1?} | {first_cpu:.1?} | {peak:.0} MiB | {delay:.0?}, {edit_cpu:.0?}, {written:.2} MiB | {restart}"
    ))
}

fn wait_for(server: &Scripted, writes: usize) -> Result<()> {
    let start = Instant::now();
    while server.writes() < writes {
        ensure!(
            start.elapsed() < TIMEOUT,
            "the members have {} of {writes} writes",
            server.writes()
        );
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// To files and to sockets.
fn bytes_written(host: &Host) -> Result<u64> {
    let counts = fs::read_to_string(format!("/proc/{}/io", host.process().id()))?;
    Ok(counts.lines().find_map(|line| line.strip_prefix("wchar: ")).context("no count")?.parse()?)
}
