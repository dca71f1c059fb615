//! The command line: a module for each command.

mod agent;
mod backup;
mod changes;
mod console;
mod count;
mod crds;
mod diff;
mod explain;
mod filters;
mod findings;
mod invite;
mod kubeconfig;
mod logs;
mod moment;
mod moves;
mod plan;
mod plugin;
mod plugin_list;
mod readmit;
mod removal;
mod report;
mod run;
mod search;
mod status;
mod subject;
mod teardown;
mod wait;

use crate::{logging, output};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use moorline_api::ConsoleFiles;
use moorline_core::text;
use moorline_store::plugins::{self, Embedded};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::config::{Flags, LogFormat};

/// Storage calls run on these threads, a few at a time; the rest is for files and DNS.
const MAX_BLOCKING_THREADS: usize = 64;
/// It only copies bytes, however large its node is.
const AGENT_THREADS: usize = 2;
/// How long the end waits for other threads. A silent database, or a plugin that is compiling, is not worth more.
const GRACE: Duration = Duration::from_secs(2);

/// Search many Kubernetes clusters as one, and deploy to them
#[derive(Parser)]
#[command(name = "moorline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a host: mirror the member clusters, serve the mirror, and with --propagate deploy to them
    Run(Flags),
    /// Connect a member that the host cannot dial; it runs in or beside that member
    Agent(agent::Args),
    /// Print the invitation with which an agent joins, or all that to apply in its member
    Invite(invite::Args),
    /// Let agents in again after the host has been restored from a backup
    Readmit(readmit::Args),
    /// Show the health of each member, and the progress of mirroring and propagation
    Status(status::Args),
    /// Open the web console in a browser, signed in as the administrator
    Console(console::Args),
    /// Find objects across the members, or watch them
    Search(Box<search::Args>),
    /// Follow the logs of the pods that a search matches, across the members
    Logs(Box<logs::Args>),
    /// Count objects across the members, in groups
    Count(Box<count::Args>),
    /// Show what has been created, changed and deleted
    Changes(Box<changes::Args>),
    /// Show the versions of one object, also after it was deleted
    History(Box<changes::HistoryArgs>),
    /// Compare objects between members, or with what they were at a past time
    Diff(Box<diff::Args>),
    /// Print the host's kubeconfig, or one with which kubectl and k9s see a past time
    Kubeconfig(kubeconfig::Args),
    /// List what the audit plugins have found in the mirror
    Findings(findings::Args),
    /// Preview what propagation would change in each member, without changing anything
    Plan(Box<plan::Args>),
    /// Show which members a template or Bundle is placed on, why, and what it is waiting for
    Explain(explain::Args),
    /// Wait until a Bundle, or everything at a commit, is healthy in every member
    Wait(wait::Args),
    /// Keep new templates off a member
    Cordon(moves::MemberArgs),
    /// Cordon a member, and move what can move to other members
    Drain(moves::DrainArgs),
    /// End a cordon or a drain
    Uncordon(moves::MemberArgs),
    /// Choose the members of a template or Bundle afresh
    Rebalance(moves::RebalanceArgs),
    /// Approve removals that the host is holding back because they may be a mistake
    Confirm(removal::ConfirmArgs),
    /// Delete namespaces and their content in many clusters; this needs no running host
    Teardown(teardown::Args),
    /// Delete the mirrored objects of a member that is no longer configured
    Purge(removal::PurgeArgs),
    /// Back up the data folder to one archive; the host may keep running
    Backup(backup::BackupArgs),
    /// Restore a data folder from a backup
    Restore(backup::RestoreArgs),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
    /// Print the CustomResourceDefinitions that a hub needs
    Crds(crds::Args),
    /// List, write, try and share plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
}

#[derive(Subcommand)]
enum PluginCommand {
    /// Show the plugins of the running host
    List(plugin_list::Args),
    #[command(flatten)]
    Authoring(plugin::Command),
}

/// `embedded` are the built-in plugins.
pub fn main(embedded: Embedded, console: ConsoleFiles) -> ExitCode {
    plugins::install_embedded(embedded);
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // The usual code for a wrong command line is the one by which a plan says that there are changes.
        Err(error) if error.use_stderr() && std::env::args_os().nth(1) == Some("plan".into()) => {
            error.print().ok();
            return ExitCode::FAILURE;
        }
        Err(error) => error.exit(),
    };
    match execute(cli.command, console) {
        Ok(code) => code,
        // As in `moorline status | head`.
        Err(error) if output::is_closed(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("{error:#}");
            let lines: Vec<_> = message.lines().map(text::printable).collect();
            eprintln!("error: {}", lines.join("\n  "));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command, console: ConsoleFiles) -> Result<ExitCode> {
    moorline_core::crypto::install();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, Command::Agent(_)) {
        runtime.worker_threads(AGENT_THREADS);
    }
    let runtime = runtime.enable_all().max_blocking_threads(MAX_BLOCKING_THREADS).build()?;
    match command {
        Command::Run(_) | Command::Agent(_) => {}
        // What the hub would log is in the plan.
        Command::Plan(_) => {
            logging::init(LogFormat::Text, "warn,moorline_hub=off,moorline_hub::members=warn")
        }
        _ => logging::init(LogFormat::Text, logging::USUAL),
    }
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(flags) => run::run(flags, console).await,
            Command::Agent(args) => agent::run(args).await,
            Command::Invite(args) => invite::run(args).await,
            Command::Readmit(args) => readmit::run(args).await,
            Command::Console(args) => console::run(args).await,
            Command::Plan(args) => plan::run(*args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::Logs(args) => logs::run(*args).await,
            Command::Count(args) => count::run(*args).await,
            Command::Changes(args) => changes::run(*args).await,
            Command::History(args) => changes::history(*args).await,
            Command::Diff(args) => diff::run(*args).await,
            Command::Kubeconfig(args) => kubeconfig::run(args).await,
            Command::Findings(args) => findings::run(args).await,
            Command::Cordon(args) => moves::cordon(args).await,
            Command::Drain(args) => moves::drain(args).await,
            Command::Uncordon(args) => moves::uncordon(args).await,
            Command::Rebalance(args) => moves::rebalance(args).await,
            Command::Wait(args) => wait::run(args).await,
            Command::Confirm(args) => removal::confirm(args).await,
            Command::Teardown(args) => teardown::run(args).await,
            Command::Purge(args) => removal::purge(args).await,
            Command::Backup(args) => backup::backup(args),
            Command::Restore(args) => backup::restore(args),
            Command::Completions { shell } => completions(shell),
            Command::Crds(args) => crds::run(args),
            Command::Status(args) => status::run(args).await,
            Command::Search(args) => search::run(*args).await,
            Command::Plugin(PluginCommand::List(args)) => plugin_list::run(args).await,
            Command::Plugin(PluginCommand::Authoring(command)) => plugin::run(command).await,
        }
    });
    shut_down(runtime);
    outcome
}

fn shut_down(runtime: Runtime) {
    match runtime
        .block_on(async { timeout(GRACE, moorline_sandbox::finish_blocking_calls()).await })
    {
        Ok(()) => runtime.shutdown_timeout(GRACE),
        // It ends with the process, as do the calls.
        Err(_) => std::mem::forget(runtime),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "moorline", &mut script);
    output::line(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}
