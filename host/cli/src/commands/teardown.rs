//! `moorline teardown`: empties and removes namespaces in many clusters, with no running host.

mod choice;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use moorline_client::connection::Definition;
use moorline_client::discovery::Discovery;
use moorline_client::teardown::{Cluster, Namespace, Order, Preview, Role, Stage};
use moorline_core::text::printable;
use moorline_core::tuning::Tuning;
use moorline_core::units;
use tokio::time::timeout;

use crate::{config, output};

/// However short `--timeout` is, and however long.
const TIME_TO_LOOK: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("where").required(true))]
pub struct Args {
    #[arg(required = true, value_name = "NAMESPACE", value_parser = choice::namespace)]
    namespaces: Vec<String>,

    /// A kubeconfig whose contexts are the clusters to choose from; may be repeated
    #[arg(long, env = "MOORLINE_KUBECONFIG", value_name = "FILE", value_delimiter = ',')]
    kubeconfig: Vec<PathBuf>,

    /// The clusters to delete the namespaces from
    #[arg(long, group = "where", value_name = "A,B", value_delimiter = ',')]
    clusters: Vec<String>,

    /// Delete the namespaces from every cluster in the kubeconfig
    #[arg(long, group = "where")]
    all_clusters: bool,

    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,

    /// Only show what would be deleted, and what blocks a terminating namespace
    #[arg(long)]
    dry_run: bool,

    /// How long the deleting may take
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = units::parse_duration)]
    timeout: Duration,

    /// The host's config file, for its `teardown` and `kubeconfig` keys
    #[arg(long, env = "MOORLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// One cluster, and what was found in it.
struct Target {
    name: String,
    cluster: Cluster,
    namespaces: Vec<Namespace>,
}

pub async fn run(mut args: Args) -> Result<ExitCode> {
    let (kubeconfigs, order) = config::for_teardown(args.kubeconfig, args.config)?;
    let chosen = (!args.all_clusters).then_some(&args.clusters[..]);
    let members = tokio::task::block_in_place(|| choice::clusters(&kubeconfigs, chosen))?;
    args.namespaces.sort();
    args.namespaces.dedup();

    let mut targets = Vec::new();
    let mut problems = Vec::new();
    let looks = members.iter().map(|member| look(member, &order, &args.namespaces));
    for (Definition { name, .. }, seen) in members.iter().zip(join_all(looks).await) {
        match seen {
            Ok((cluster, previews)) => {
                let shown =
                    args.namespaces.iter().zip(previews).filter_map(|(namespace, preview)| {
                        show(&format!("{name}/{namespace}"), preview.as_ref());
                        Some(preview?.namespace)
                    });
                targets.push(Target { name: name.clone(), cluster, namespaces: shown.collect() });
            }
            Err(error) => {
                let problem = format!("{name} is left as it is: {error:#}");
                say(&problem);
                problems.push(problem);
            }
        }
    }
    let count = targets.iter().map(|target| target.namespaces.len()).sum();
    if !args.dry_run && count > 0 {
        if !args.yes {
            tokio::task::block_in_place(|| ask(count))?;
        }
        let removals = targets.iter().map(|target| target.remove_all(args.timeout));
        problems.extend(join_all(removals).await.concat());
    }
    ensure!(
        problems.is_empty(),
        "not all is done; the same command goes on from here\n{}",
        problems.join("\n")
    );
    Ok(ExitCode::SUCCESS)
}

async fn look(
    member: &Definition,
    order: &Order,
    names: &[String],
) -> Result<(Cluster, Vec<Option<Preview>>)> {
    let connection = member.connection.clone().map_err(anyhow::Error::msg)?;
    let tuning = Tuning::default();
    connection
        .probe(tuning.probe_timeout)
        .await
        .map_err(|cause| anyhow!("it cannot be reached: {cause}"))?;
    let discovery = Discovery::new(connection.client(), tuning.discovery_poll);
    let cluster = Cluster::new(connection.client(), discovery, order.clone());
    let previews =
        timeout(TIME_TO_LOOK, join_all(names.iter().map(|name| cluster.preview(name)))).await;
    let previews =
        previews.ok().with_context(|| format!("its lists took more than {TIME_TO_LOOK:?}"))?;
    Ok((cluster, previews.into_iter().collect::<Result<_, _>>()?))
}

fn show(place: &str, preview: Option<&Preview>) {
    let Some(Preview { namespace, content, obstacles }) = preview else {
        return say(&format!("{place} does not exist"));
    };
    let state = if namespace.object.is_deleting() { "is terminating" } else { "will go" };
    let rest =
        if content.is_empty() { "; it is empty" } else { ", with this content, in this order:" };
    say(&format!("{place} {state}{rest}"));
    let stage = |stage: &Stage| match stage {
        Stage::Controllers(_) => "controllers",
        Stage::Content => "content",
        Stage::Pods => "pods",
        Stage::Guards => "guards",
    };
    let rows = content.iter().map(|(each, objects)| (stage(each), objects));
    for (label, text) in rows.chain(obstacles.iter().map(|obstacle| ("held by", obstacle))) {
        let _ = output::line(format_args!("  {label:<13}{}", printable(text)));
    }
}

fn ask(count: usize) -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was deleted, as there is no terminal to ask on; pass --yes to go ahead"
    );
    let what =
        if count == 1 { "this namespace".into() } else { format!("these {count} namespaces") };
    eprint!("Delete {what} and all the content, volume claims included? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was deleted"),
    }
}

impl Target {
    /// Returns what remains.
    async fn remove_all(&self, limit: Duration) -> Vec<String> {
        let remove = async |namespace| (namespace, self.remove(namespace, limit).await);
        let mut removals: FuturesUnordered<_> = self.namespaces.iter().map(remove).collect();
        let mut problems = Vec::new();
        let mut done = 0;
        let total = removals.len();
        while let Some((namespace, outcome)) = removals.next().await {
            let place = self.place(namespace);
            match outcome {
                Ok(end) => {
                    done += 1;
                    say(&format!("{place} {end} ({done} of {total} in {})", self.name));
                }
                Err(causes) => {
                    problems.extend(causes.iter().map(|cause| format!("{place} remains: {cause}")))
                }
            }
        }
        problems
    }

    async fn remove(
        &self,
        namespace: &Namespace,
        limit: Duration,
    ) -> Result<&'static str, Vec<String>> {
        let name = &namespace.object.name;
        let uid = &namespace.object.uid;
        let mut causes = Vec::new();
        let report = |now: &[String]| {
            let new = now.iter().filter(|cause| !causes.contains(*cause));
            new.for_each(|cause| say(&format!("{}: {cause}", self.place(namespace))));
            causes = now.to_vec();
        };
        let removal = async {
            // Whatever protects the namespace protects its content too.
            let allowed = self.cluster.requests().dry_run_deletion(namespace).await;
            allowed.map_err(|error| {
                vec![format!("it may not be deleted, so its content is left too: {error}")]
            })?;
            self.cluster.tear_down(name, uid, Role::Client, report).await;
            Ok(match self.cluster.requests().namespace(name).await {
                Ok(Some(new)) if new.object.uid != *uid => {
                    "is gone, and a new one of that name is left alone"
                }
                _ => "is gone",
            })
        };
        let outcome = timeout(limit, removal).await;
        outcome.unwrap_or_else(|_| {
            Err([vec![format!("the --timeout of {limit:?} is over")], causes].concat())
        })
    }

    fn place(&self, namespace: &Namespace) -> String {
        format!("{}/{}", self.name, namespace.object.name)
    }
}

/// A reader that has gone must neither stop the work half done nor pass for its success.
fn say(line: &str) {
    let _ = output::line(printable(line));
}
