//! `moorline invite`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use moorline_agent::{Invitation, InviteRequest, Invited};
use moorline_core::{no_proxy, units};
use serde_json::json;

use super::moment;
use crate::config::Location;
use crate::{client, output};

const MANIFEST: &str = include_str!("invite/agent.yaml");
const ROLE: &str = include_str!("invite/role.yaml");
const DEFAULT_IMAGE: &str = concat!("localhost/moorline:", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
#[command(after_help = "It revokes the member's present agent and its earlier invitation at once.")]
pub struct Args {
    /// A member whose PediaCluster has `spec.agent`
    #[arg(value_name = "MEMBER")]
    member: String,

    /// Where the agent finds the host [default: `agents.url` of the host's config file, or its --listen address]
    #[arg(long, value_name = "URL")]
    url: Option<String>,

    /// How long the invitation can be used
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = units::parse_duration)]
    expires: Duration,

    /// Accept another cluster than the one that has joined under this name
    #[arg(long)]
    new_cluster: bool,

    /// Print the objects to apply in the member, with the invitation in them
    #[arg(long)]
    manifest: bool,

    /// The agent's image
    #[arg(long, value_name = "IMAGE", requires = "manifest", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,

    /// What the agent may do [default: list; if an agent has joined before, its rights stay as they are]
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',', requires = "manifest")]
    allow: Vec<Right>,

    #[command(flatten)]
    location: Location,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Right {
    /// List and watch what the member syncs, and the built-in resources but Secrets; each of the others includes this
    List,
    /// Read the logs of pods
    Logs,
    /// exec, attach, cp and port-forward
    Connect,
    /// Read, write and delete any object, and grant any right
    Propagate,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Args { member, url, expires, new_cluster, manifest, image, allow, location } = args;
    let asked = InviteRequest { member, seconds: expires.as_secs(), url, new_cluster };
    let request = http::Request::post("/admin/invite").body(serde_json::to_vec(&asked)?)?;
    let host = client::connect(&location, "moorline").await?;
    let answer = tokio::time::timeout(client::TIMEOUT, host.request(request)).await;
    let Invited { invitation: text, expires, has_revoked, had_agent, groups } =
        answer.context("the host does not answer; see its log")?.map_err(client::explain)?;
    let invitation = Invitation::parse(&text)?;
    // Applying it must not undo what the operator has made of the role.
    let rights = (!had_agent || !allow.is_empty()).then_some(&allow[..]);
    match manifest {
        true => output::line(
            objects(&invitation, image.as_deref().unwrap_or(DEFAULT_IMAGE))
                + &rights.map(|it| role(it, &groups)).unwrap_or_default(),
        )?,
        false => output::line(text)?,
    }
    let Invitation { member, url, .. } = &invitation;
    eprintln!(
        "This invitation for {member} works once, until {}. Keep it secret.",
        moment::with_zone(expires)
    );
    if has_revoked {
        eprintln!("The earlier agent of {member} is revoked.");
    }
    if url.parse::<http::Uri>()?.host().is_some_and(no_proxy::is_loopback) {
        eprintln!(
            "It leads to {url}, which works only on the host's own machine. For any other, pass --url."
        );
    }
    if manifest && rights.is_none() {
        eprintln!(
            "The manifest leaves the agent's ClusterRole as it is. To create or replace that, pass --allow, as in --allow list."
        );
    }
    if manifest && rights.is_some() && ["", "*"].iter().any(|it| groups.contains(*it)) {
        eprintln!(
            "The agent may list Secrets, since what {member} syncs takes Secrets or a wildcard. To avoid that, name its resources."
        );
    }
    if manifest && image.is_none() {
        eprintln!(
            "The image is {DEFAULT_IMAGE}. Unless the member's nodes have that, pass --image."
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn objects(invitation: &Invitation, image: &str) -> String {
    let quoted = |text: &str| json!(text).to_string();
    MANIFEST
        .trim_end()
        .replace("$INVITATION", &quoted(&invitation.to_text()))
        .replace("$DIGEST", &quoted(&invitation.digest()))
        .replace("$IMAGE", &quoted(image))
}

fn role(rights: &[Right], groups: &BTreeSet<String>) -> String {
    let rules = rights.iter().flat_map(|right| match right {
        Right::List => &[],
        Right::Logs => [r#"{apiGroups: [""], resources: [pods, pods/log], verbs: [get]}"#].as_slice(),
        Right::Connect => &[
            r#"{apiGroups: [""], resources: [pods], verbs: [get]}"#,
            r#"{apiGroups: [""], resources: [pods/attach, pods/exec, pods/portforward], verbs: [get, create]}"#,
        ],
        Right::Propagate => {
            &[r#"{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch, create, update, patch, delete, bind, escalate]}"#]
        }
    });
    let synced = (!groups.is_empty()).then(|| {
        format!(r#"{{apiGroups: {}, resources: ["*"], verbs: [list, watch]}}"#, json!(groups))
    });
    let rules = synced.as_deref().into_iter().chain(rules.copied());
    rules.fold(format!("\n{}", ROLE.trim_end()), |role, rule| format!("{role}\n  - {rule}"))
}
