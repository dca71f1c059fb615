//! `moorline plugin bench`: what a plugin costs the host to load and to call.
//!
//! A call is timed as the host makes it: with its limits, the copy in and out, and the check of the result.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use moorline_core::object::Object;
use moorline_sandbox::wit::Member;
use moorline_sandbox::wit::filter::Direction;
use moorline_sandbox::wit::gate::Binding;
use moorline_sandbox::wit::interpretation::{Kind, Operations};
use moorline_sandbox::wit::store::{Batch, Budget, Key, ResourceType, Write};
use moorline_sandbox::{
    Audit, Backend, Filter, Gate, Interpreter, QuestionContext, Scorer, World, with_lookups,
};
use moorline_store::storage;
use serde::Serialize;

use super::lookup_files::LookupFiles;
use super::run::question_about;
use super::trial::{Cache, PluginArgs, Trial};
use super::verify::everything;
use super::{Format, input};

/// Each function is called until either of these is reached.
const DURATION: Duration = Duration::from_secs(1);
const MAX_CALLS: usize = 200_000;

const STORED_OBJECTS: usize = 1000;
const BATCH: usize = 100;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// Files of objects or lists to call it with, in YAML or JSON; - is standard input [default: one small pod]
    files: Vec<PathBuf>,
    /// The member and its labels, such as prod,region=eu
    #[arg(long, value_name = "NAME[,KEY=VALUE]...", default_value = "example", value_parser = input::member)]
    member: Member,
    /// A file of objects for lookups to find, on the hub and in the member; may be repeated
    #[arg(long, value_name = "FILE")]
    lookups: Vec<PathBuf>,
    /// How to print the figures
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    objects: usize,
    mean_object_bytes: usize,
    compile_millis: f64,
    cached_load_millis: f64,
    peak_memory_bytes: usize,
    functions: Vec<Times>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Times {
    function: String,
    calls: usize,
    mean_micros: f64,
    median_micros: f64,
    p99_micros: f64,
}

pub async fn run(args: Args) -> Result<()> {
    let objects =
        if args.files.is_empty() { input::parse(input::SAMPLE) } else { input::read(&args.files) }?;
    let start = Instant::now();
    let trial = Trial::load(&args.plugin, Cache::Empty).await?;
    let compile = start.elapsed();
    let work = async {
        match trial.world() {
            World::Interpreter => interpreter(&trial, &objects).await,
            World::Scorer => scorer(&trial, &objects, &args.member).await,
            World::Audit => audit(&trial, &objects, &args.member).await,
            World::Transform => filter(&trial, &objects, &args.member).await,
            World::Predicate => gate(&trial, &objects, &args.member).await,
            World::Sink => anyhow::bail!(
                "a benchmark would flood the sink's receiver; try the sink with `moorline plugin run`"
            ),
            World::Storage => backend(&trial, &objects, &args.member).await,
        }
    };
    let lookups = LookupFiles::read(&args.lookups, std::slice::from_ref(&args.member))?;
    let (cached_load, functions) = with_lookups(lookups, work).await?;
    let report = Report {
        objects: objects.len(),
        mean_object_bytes: objects.iter().map(|object| object.json().len()).sum::<usize>()
            / objects.len(),
        compile_millis: compile.as_secs_f64() * 1e3,
        cached_load_millis: cached_load.as_secs_f64() * 1e3,
        peak_memory_bytes: trial.setup.stats.peak_memory(),
        functions,
    };
    match args.output {
        Format::Json => say!("{}", serde_json::to_string_pretty(&report)?),
        Format::Text => print(&report, &trial),
    }
}

fn print(report: &Report, trial: &Trial) -> Result<()> {
    say!(
        "Input:    {} bytes an object on average, of {}",
        report.mean_object_bytes,
        report.objects
    )?;
    say!(
        "Loading:  {:.0} ms to compile, {:.1} ms from the cache",
        report.compile_millis,
        report.cached_load_millis
    )?;
    let memory = report.peak_memory_bytes as f64 / f64::from(1 << 20);
    say!(
        "Memory:   {memory:.1} MiB an instance at most, of the {} allowed\n",
        trial.setup.limits.memory
    )?;
    say!("{:<16}{:>8}{:>12}{:>12}{:>12}", "FUNCTION", "CALLS", "MEAN µs", "MEDIAN µs", "P99 µs")?;
    for Times { function, calls, mean_micros, median_micros, p99_micros } in &report.functions {
        say!("{function:<16}{calls:>8}{mean_micros:>12.1}{median_micros:>12.1}{p99_micros:>12.1}")?;
    }
    Ok(())
}

async fn filter(
    trial: &Trial,
    objects: &[Object],
    member: &Member,
) -> Result<(Duration, Vec<Times>)> {
    let (filter, load) = trial.time_cached_start(Filter::start).await?;
    let inputs = objects.iter().cloned().cycle();
    let apply = measure("apply", inputs, async |mut object| {
        filter
            .apply(&mut object, Direction::Inbound, member, moorline_sandbox::GuestOutput::Shown)
            .await
    });
    Ok((load, vec![apply.await?]))
}

async fn gate(
    trial: &Trial,
    objects: &[Object],
    member: &Member,
) -> Result<(Duration, Vec<Times>)> {
    let (gate, load) = trial.time_cached_start(Gate::start).await?;
    let bindings = bindings_of(objects);
    let inputs = bindings.iter().cycle();
    let placed = std::slice::from_ref(member);
    let now = jiff::Timestamp::now().as_millisecond().try_into()?;
    let times = vec![
        measure("may-sync", inputs.clone(), async |(it, context)| {
            gate.may_sync(it, now, context).await
        })
        .await?,
        measure("may-place", inputs.clone(), async |(it, context)| {
            gate.may_place(it, member, context).await
        })
        .await?,
        measure("may-write", inputs, async |(it, context)| {
            gate.may_write(it, member, placed, now, context).await
        })
        .await?,
    ];
    Ok((load, times))
}

fn bindings_of(objects: &[Object]) -> Vec<(Binding, Arc<QuestionContext>)> {
    objects.iter().map(|object| (input::binding(object), question_about(object))).collect()
}

async fn scorer(
    trial: &Trial,
    objects: &[Object],
    member: &Member,
) -> Result<(Duration, Vec<Times>)> {
    let (scorer, load) = trial.time_cached_start(Scorer::start).await?;
    let bindings = bindings_of(objects);
    let members = std::slice::from_ref(member);
    let score = measure("score", bindings.iter().cycle(), async |(it, context)| {
        scorer.score(it, members, context).await
    });
    Ok((load, vec![score.await?]))
}

async fn audit(
    trial: &Trial,
    objects: &[Object],
    member: &Member,
) -> Result<(Duration, Vec<Times>)> {
    let (audit, load) = trial.time_cached_start(Audit::start).await?;
    let inspect = measure("inspect", objects.iter().cycle(), async |object| {
        audit.inspect(&object.identity().into(), object.json(), member).await
    });
    Ok((load, vec![inspect.await?]))
}

/// Of the first object's kind, it times the two functions that are called for each version in each member.
async fn interpreter(trial: &Trial, objects: &[Object]) -> Result<(Duration, Vec<Times>)> {
    let (plugin, load) = trial.time_cached_start(Interpreter::start).await?;
    let first = objects[0].identity();
    let kind = &Kind {
        api_version: first.api_version.clone(),
        name: first.kind.clone(),
        customizations: Vec::new(),
    };
    let inputs =
        objects.iter().filter(|it| it.identity().kind == first.kind).map(Object::json).cycle();
    let offered = plugin.operations(kind).await?;
    let mut times = vec![measure("get-operations", 0.., |_| plugin.operations(kind)).await?];
    if offered.contains(Operations::HEALTH) {
        times.push(measure("get-health", inputs.clone(), |it| plugin.health(kind, it)).await?);
    }
    if offered.contains(Operations::REFLECT_STATUS) {
        times.push(measure("reflect-status", inputs, |it| plugin.reflect_status(kind, it)).await?);
    }
    Ok((load, times))
}

async fn backend(
    trial: &Trial,
    objects: &[Object],
    member: &Member,
) -> Result<(Duration, Vec<Times>)> {
    let (backend, load) = trial.time_cached_start(Backend::start).await?;
    let first = backend.open(1).await.context("`open` failed")?.head;
    let of = || ResourceType {
        group: "bench.moorline.io".into(),
        version: "v1".into(),
        plural: "objects".into(),
    };
    let key = |number: usize| Key {
        member: member.name.clone(),
        namespace: "bench".into(),
        name: number.to_string(),
    };
    let stored = objects
        .iter()
        .take(STORED_OBJECTS)
        .map(|object| object.to_stored(&member.name).map(|stored| storage::put(stored, &[])));
    let stored = stored.collect::<Result<Vec<_>, _>>()?;
    let write = |number: usize| {
        let Key { namespace, name, .. } = key(number);
        Write {
            namespace,
            name,
            action: stored[number % stored.len()].clone(),
            stamp: Some("1".into()),
        }
    };
    let batches = (0..STORED_OBJECTS).step_by(BATCH).map(|start| Batch {
        member: member.name.clone(),
        resource_type: of(),
        fence: 1,
        writes: (start..start + BATCH).map(write).collect(),
        checkpoint: Some("1".into()),
    });
    let search = Arc::new(everything(&of(), None));
    let budget = Budget { items: BATCH as u32, bytes: 4 << 20 };
    let times = vec![
        measure(&format!("commit {BATCH}"), batches, |batch| backend.commit(batch)).await?,
        measure("get", (0..BATCH).cycle(), |number| backend.get(of(), key(number))).await?,
        measure(&format!("query {BATCH}"), 0.., |_| backend.query(search.clone(), None, budget))
            .await?,
        measure(&format!("changes {BATCH}"), 0.., |_| backend.changes(of(), first, budget)).await?,
    ];
    Ok((load, times))
}

async fn measure<I, T, E: std::error::Error + Send + Sync + 'static>(
    function: &str,
    inputs: impl Iterator<Item = I>,
    call: impl AsyncFn(I) -> Result<T, E>,
) -> Result<Times> {
    let mut samples = Vec::new();
    let end = Instant::now() + DURATION;
    for input in inputs.take(MAX_CALLS) {
        let start = Instant::now();
        call(input).await.with_context(|| format!("`{function}` failed"))?;
        samples.push(start.elapsed());
        if start > end {
            break;
        }
    }
    Ok(summarize(function, samples))
}

fn summarize(function: &str, mut samples: Vec<Duration>) -> Times {
    samples.sort_unstable();
    let calls = samples.len();
    let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
    let percentile = |percent: usize| micros(samples[(calls * percent).div_ceil(100) - 1]);
    let mean_micros = micros(samples.iter().sum()) / calls as f64;
    Times {
        function: function.into(),
        calls,
        mean_micros,
        median_micros: percentile(50),
        p99_micros: percentile(99),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        for (calls, want) in [(1, [1.0, 1.0, 1.0]), (200, [100.5, 100.0, 198.0])] {
            let times = summarize("f", (1..=calls).rev().map(Duration::from_micros).collect());
            assert_eq!([times.mean_micros, times.median_micros, times.p99_micros], want);
        }
    }
}
