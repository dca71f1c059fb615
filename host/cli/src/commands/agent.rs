//! `moorline agent`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use moorline_agent::agent::{self, Options, Store};
use moorline_agent::{Invitation, check_url};
use moorline_client::connection::{self, Access, Connection, Kubeconfig};
use moorline_core::yaml;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Location, LogFormat};
use crate::logging;

/// It is no flag, since every user of a machine can read a command line.
const INVITATION: &str = "MOORLINE_INVITATION";

#[derive(clap::Args)]
#[command(
    after_help = "The first start needs what `moorline invite` has printed, in MOORLINE_INVITATION or --invitation-file."
)]
pub struct Args {
    /// A file with the invitation, in place of MOORLINE_INVITATION
    #[arg(long, env = "MOORLINE_INVITATION_FILE", value_name = "FILE")]
    invitation_file: Option<PathBuf>,

    /// The member's kubeconfig [default: the service account of the pod that the agent runs in]
    #[arg(long, env = "MOORLINE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context to use [default: the kubeconfig's current one]
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,

    /// The folder for the agent's key and certificate [default: ~/.local/share/moorline]
    #[arg(long, env = "MOORLINE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Keep those in this Secret of the member, in place of --data-dir
    #[arg(long, value_name = "NAMESPACE/NAME")]
    secret: Option<String>,

    /// The host's address, if it is no longer the one in the invitation
    #[arg(long, env = "MOORLINE_HOST_URL", value_name = "URL")]
    url: Option<String>,

    /// The log format
    #[arg(long, env = "MOORLINE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// Taken only to refuse it without quoting it.
    #[arg(hide = true)]
    unexpected: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.unexpected.is_empty(),
        "`moorline agent` takes only flags; put the invitation in {INVITATION}, or in an --invitation-file"
    );
    logging::init(args.log_format, logging::USUAL);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    args.url.as_deref().map(check_url).transpose().context("cannot use --url")?;
    let invitation = read_invitation(args.invitation_file.as_deref());
    let connection = match &args.kubeconfig {
        Some(path) => from_kubeconfig(path, args.context.as_deref())
            .and_then(Connection::new)
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
        None => {
            let access = connection::from_service_account("an agent without --kubeconfig")?;
            // A proxy in the environment is for the way to the host.
            Connection::new(Access { ignores_proxies: true, ..access })
                .context("cannot use the pod's service account")?
        }
    };
    let store = match args.secret.as_deref().map(|it| it.split_once('/')) {
        None => Store::Folder(Location::at(args.data_dir).data_dir()?),
        Some(Some((namespace, name))) if !namespace.is_empty() && !name.is_empty() => {
            Store::Secret {
                connection: connection.clone(),
                namespace: namespace.into(),
                name: name.into(),
            }
        }
        Some(_) => {
            bail!("--secret needs a namespace and a name, as in moorline-agent/moorline-agent-key")
        }
    };
    tokio::select! {
        Err(error) = agent::run(Options { connection, store, invitation, url: args.url }) => Err(error),
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
        _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
    }
}

fn read_invitation(file: Option<&Path>) -> Result<Option<Invitation>> {
    if let Some(path) = file {
        // One that is given in place of its file's name must not be printed.
        let name = Some(path.to_string_lossy()).filter(|it| !Invitation::is_in(it));
        let name = name.with_context(|| {
            format!("--invitation-file takes a file; put the invitation itself in {INVITATION}")
        })?;
        let invitation = yaml::read(path).and_then(|text| Invitation::parse(&text));
        return invitation
            .map(Some)
            .with_context(|| format!("cannot use the invitation in {name}"));
    }
    let text = env::var_os(INVITATION).filter(|text| !text.is_empty());
    let invitation = text.map(|text| Invitation::parse(&text.to_string_lossy()));
    invitation.transpose().with_context(|| format!("cannot use {INVITATION}"))
}

fn from_kubeconfig(path: &Path, context: Option<&str>) -> Result<Access> {
    let kubeconfig = Kubeconfig::read(path)?;
    kubeconfig.access(context.map_or_else(|| kubeconfig.chosen_context(), Ok)?, &[])
}
