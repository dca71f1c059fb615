//! The command line of `moorline run`. Each comment is the flag's help.

use std::path::PathBuf;

use moorline_sandbox::DatabaseUrl;

use super::LogFormat;

#[derive(Debug, Default, clap::Args)]
pub struct Flags {
    /// A kubeconfig whose contexts all become members; may be repeated [default: $KUBECONFIG, or ~/.kube/config, unless there is a hub]
    #[arg(long, env = "MOORLINE_KUBECONFIG", value_name = "FILE", value_delimiter = ',')]
    pub(super) kubeconfig: Vec<PathBuf>,

    /// What to mirror, such as pods,deployments.apps,*.example.com or '*' [default: all but Secrets, Events and Leases]
    #[arg(long, env = "MOORLINE_SYNC", value_name = "LIST")]
    pub(super) sync: Vec<String>,

    /// The storage plugin: sqlite, postgres, memory, or the name of one in the plugin folder [default: sqlite]
    #[arg(long, env = "MOORLINE_STORAGE", value_name = "NAME")]
    pub(super) storage: Option<String>,

    /// The database of --storage postgres, as postgres://USER@HOST/DATABASE; the PG* variables fill in the rest
    #[arg(long, env = "MOORLINE_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub(super) database_url: Option<DatabaseUrl>,

    /// A folder of plugins: NAME.wasm files, each with an optional NAME.yaml; edits take effect without a restart
    #[arg(long, env = "MOORLINE_PLUGINS", value_name = "DIR")]
    pub(super) plugins: Option<PathBuf>,

    /// Use this folder of manifests as the hub; edits take effect without a restart
    #[arg(long, env = "MOORLINE_MANIFESTS", value_name = "DIR", conflicts_with = "hub")]
    pub(super) manifests: Option<PathBuf>,

    /// Use a cluster as the hub: the current context of this kubeconfig, or in-cluster
    #[arg(long, env = "MOORLINE_HUB", value_name = "KUBECONFIG|in-cluster")]
    pub(super) hub: Option<PathBuf>,

    /// The hub's namespace for members' Secrets [default: the pod's own with in-cluster, else clusterpedia-system]
    #[arg(long, env = "MOORLINE_HUB_NAMESPACE", value_name = "NAME")]
    pub(super) hub_namespace: Option<String>,

    /// Deploy the hub's objects to the members; without this flag, members are only read
    #[arg(long, env = "MOORLINE_PROPAGATE")]
    pub(super) propagate: bool,

    /// Run a namespace controller and a garbage collector for a --hub that has no controller manager
    #[arg(long, env = "MOORLINE_BARE_HUB")]
    pub(super) bare_hub: bool,

    /// When several hosts run, mirror the members whose PediaCluster has this shardingName
    #[arg(long, env = "MOORLINE_SHARDING_NAME", value_name = "NAME")]
    pub(super) sharding_name: Option<String>,

    /// The address to serve on; :PORT is every address, and port 0 picks a free one [default: 127.0.0.1:7443]
    #[arg(long, env = "MOORLINE_LISTEN", value_name = "ADDR")]
    pub(super) listen: Option<String>,

    /// When several hosts run, the IP address at which the others reach this one's agents [default: that of --listen]
    #[arg(long, env = "MOORLINE_ADVERTISE_ADDRESS", value_name = "IP")]
    pub(super) advertise_address: Option<std::net::IpAddr>,

    /// Serve as an aggregated API of the --hub, which then authenticates and authorizes callers
    #[arg(long, env = "MOORLINE_AGGREGATED")]
    pub(super) aggregated: bool,

    /// A PEM serving certificate, used for the host names that it lists; it is reloaded when it changes
    #[arg(long, env = "MOORLINE_TLS_CERT_FILE", value_name = "FILE")]
    pub(super) tls_cert_file: Option<PathBuf>,

    /// The private key of --tls-cert-file
    #[arg(long, env = "MOORLINE_TLS_KEY_FILE", value_name = "FILE")]
    pub(super) tls_key_file: Option<PathBuf>,

    /// The log format [default: text]
    #[arg(long, env = "MOORLINE_LOG_FORMAT", value_name = "FORMAT")]
    pub(super) log_format: Option<LogFormat>,

    #[command(flatten)]
    pub(super) location: Location,
}

/// How every command finds a host's data folder.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Location {
    /// The folder for the database, compiled plugins and the generated kubeconfig [default: ~/.local/share/moorline]
    #[arg(long, env = "MOORLINE_DATA_DIR", value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,

    /// The YAML config file; it can set every flag, and settings that have no flag
    #[arg(long, env = "MOORLINE_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
}
