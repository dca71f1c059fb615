//! What each screen of the console takes to become usable, with a very large fleet of scripted members.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use moorline_tests::{Browser, Host, eventually_within, objects, paths, pods};
use serde_json::{Map, Value, json};

use super::propagate::write;
use super::scripted::Scripted;
use super::{allow_many_files, mebibytes};
use crate::cargo::HostChoice;

const TIMEOUT: Duration = Duration::from_secs(3600);
const REST: Duration = Duration::from_secs(10);
const RUNS: usize = 3;
const REGIONS: [&str; 4] = ["ap-south", "eu-west", "us-east", "us-west"];
const TEMPLATES: [&str; 10] = [
    "cart", "catalog", "checkout", "gateway", "invoices", "ledger", "mailer", "payments", "search",
    "web",
];

/// Notes when the page first has a heading and nothing that is loading. A search does not wait for its total.
const STOPWATCH: &str = "new MutationObserver(() => {
    if (document.querySelector('h1') && !document.querySelector('[aria-busy]:not(.total)')) window.usableAt ??= performance.now();
}).observe(document, {subtree: true, childList: true, attributes: true})";

const MEASURE: &str = "const all = performance.getEntriesByType('resource');
    const sizes = (isWanted) => all.filter(isWanted).map((it) => it.decodedBodySize);
    return {
        time: window.usableAt,
        failure: document.querySelector('[data-state=failed], [data-state=forbidden]')?.innerText,
        script: sizes((it) => it.name.endsWith('.js')).reduce((sum, size) => sum + size, 0),
        largest: Math.max(...sizes((it) => it.initiatorType === 'fetch')),
    }";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    host: HostChoice,
    /// A binary without the console, to compare sizes and idle memory with
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    #[arg(long, default_value_t = 1000)]
    members: usize,
    /// How many pods each member holds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    pods: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.host.resolve()?;
    allow_many_files()?;
    let server = Scripted::start(options.pods as usize)?;
    for (title, program) in
        options.baseline.iter().map(|it| ("Baseline", it)).chain([("This binary", &program)])
    {
        let size = fs::metadata(program)?.len() as f64 / 1e6;
        println!(
            "{title}: {size:.2} MB, and {:.1} MiB of its own memory at rest.",
            idle_memory(program, &server)?
        );
    }
    let host = large_fleet(&program, &server, options.members)?;
    let browser = Browser::start()?;
    browser.open(&host.console_link()?)?;
    browser.wait_for(&["moorline-admin"])?;
    browser.devtools("Network.enable", json!({}))?;
    browser.devtools("Network.setCacheDisabled", json!({"cacheDisabled": true}))?;
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": STOPWATCH}))?;

    println!(
        "\n| Screen | Usable after, median of {RUNS} | Script | Largest answer |\n|---|---|---|---|"
    );
    for (name, screen) in screens() {
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            browser.open_screen(&screen)?;
            browser.wait_for(&["moorline-admin"])?;
            let run = browser.run(MEASURE)?;
            ensure!(run["time"].is_number() && run["failure"].is_null(), "{name}: {run}");
            runs.push(
                ["time", "script", "largest"].map(|key| run[key].as_f64().unwrap_or_default()),
            );
        }
        runs.sort_by(|one, other| one[0].total_cmp(&other[0]));
        let [time, script, largest] = runs[RUNS / 2];
        println!("| {name} | {time:.0} ms | {:.0} KB | {:.0} KB |", script / 1e3, largest / 1e3);
        browser.inspect(&format!("large-{}", name.to_lowercase().replace(' ', "-")))?;
    }
    Ok(())
}

fn screens() -> Vec<(&'static str, String)> {
    let name = objects::name(&pods::pod(0)).to_owned();
    let object = format!(
        "object?member={}&apiVersion=v1&kind=Pod&namespace={}&name={name}",
        member(0),
        pods::namespace(0)
    );
    vec![
        ("Overview", String::new()),
        ("Search", "search?q=pods".into()),
        ("Search by label", "search?q=pods+label:tier".into()),
        ("Counts", "search?q=pods&view=counts&by=status.phase".into()),
        ("An object", object.clone()),
        ("Its other members", format!("{object}&tab=members")),
        ("Deliveries", "deliveries".into()),
        ("Timeline", "timeline".into()),
        ("Plugins", "plugins".into()),
    ]
}

fn member(number: usize) -> String {
    format!("{}-{:03}", REGIONS[number % REGIONS.len()], number / REGIONS.len())
}

/// Without the program's own pages, which the system shares and can drop.
fn idle_memory(program: &Path, server: &Scripted) -> Result<f64> {
    let builder = Host::builder().program(program).sync("pods").member(server.member("only"));
    // Compiling the plugins is paid once for each installation.
    builder.start()?.quiet().wait_synced("only", "pods")?;
    let host = builder.start()?.quiet();
    host.wait_synced("only", "pods")?;
    thread::sleep(REST);
    let status = fs::read_to_string(format!("/proc/{}/status", host.process().id()))?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
    Ok(mebibytes(kibibytes.unwrap_or_default().parse::<u64>()? << 10))
}

/// Each template is in every member, and a new version of some of them waits for its second wave.
fn large_fleet(program: &Path, server: &Scripted, count: usize) -> Result<Host> {
    let [hub, plugins] = [paths::scratch("manifests")?, paths::scratch("plugins")?];
    let template = |name, version: &str| {
        let mut map = objects::config_map(name, json!({"version": version}));
        map["metadata"]["namespace"] = "shop".into();
        map
    };
    TEMPLATES.iter().try_for_each(|name| write(&hub, &template(name, "1")))?;
    let spec =
        json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}], "placement": {}});
    let metadata = json!({"name": "everywhere", "namespace": "shop"});
    write(
        &hub,
        &json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": metadata, "spec": spec}),
    )?;
    let names: Vec<_> = (0..count).map(member).collect();
    let labels = names.iter().enumerate().map(|(number, name)| {
        let stage = if number / REGIONS.len() < 3 { "canary" } else { "production" };
        (
            name.clone(),
            json!({"labels": {"region": REGIONS[number % REGIONS.len()], "stage": stage}}),
        )
    });
    let builder = Host::builder()
        .program(program)
        .sync("pods")
        .plugins(&plugins)
        .flag("--manifests", &hub)
        .arg("--propagate");
    let builder = builder.config("members", labels.collect::<Map<_, _>>().into());
    let host =
        builder.members(names.iter().map(|name| server.writable_member(name))).start()?.quiet();
    let wait = |path: &str, is_done: &dyn Fn(&Value) -> bool| {
        eventually_within(TIMEOUT, "the fleet is ready", || {
            thread::sleep(Duration::from_secs(1));
            ensure!(is_done(&host.api().get(path)?));
            Ok(())
        })
    };
    wait("/members?limit=1", &|members| members["items"][0]["state"] == "ready")?;
    wait("/deliveries?limit=0", &|matrix| {
        matrix["total"].as_u64() > Some(1) && matrix["troubled"] == 0
    })?;

    let waves =
        json!({"settings": {"label": "stage", "soak": "1h", "waves": [{"values": ["canary"]}]}});
    fs::write(plugins.join("staged-rollout.yaml"), waves.to_string())?;
    ["checkout", "web"].iter().try_for_each(|name| write(&hub, &template(name, "2")))?;
    for number in 0..10 {
        server.annotate(number % 2, "example.com/restarted", &number.to_string())?;
        thread::sleep(REST / 5);
    }
    wait("/deliveries?limit=0", &|matrix| matrix["troubled"] == 2)?;
    thread::sleep(REST);
    Ok(host)
}
