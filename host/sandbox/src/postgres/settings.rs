//! Where the database is and how to trust it, from a URL and the `PG*` variables, as libpq reads them.
//!
//! Unlike libpq, it verifies the certificate whenever TLS is used, and the host name too except under `verify-ca`. It uses
//! TLS unless the server is on this machine or `sslmode` says otherwise. No error quotes the URL.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use moorline_core::text;
use moorline_core::tls::{self, Pems};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("schema", "MOORLINE_DATABASE_SCHEMA"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("options", "PGOPTIONS"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// Ignoring these would lead to another server or login than the operator means.
const UNSUPPORTED: [&str; 3] = ["PGSERVICE", "PGPASSFILE", "PGHOSTADDR"];

const FORM: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";

type Parameters = BTreeMap<&'static str, String>;

#[derive(Clone, serde::Deserialize)]
#[serde(transparent)]
pub struct DatabaseUrl(String);

impl From<String> for DatabaseUrl {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for DatabaseUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("DatabaseUrl").finish_non_exhaustive()
    }
}

pub struct Settings {
    /// The first that takes writes is used.
    pub servers: Vec<Server>,
    pub schema: String,
    /// For connecting, and for the answer to `BEGIN`.
    pub time_limit: Duration,
    authority: Option<PathBuf>,
    checks_name: bool,
    identity: Option<(PathBuf, PathBuf)>,
}

pub struct Server {
    /// Its host and port.
    pub name: String,
    pub config: Config,
}

impl Settings {
    pub fn read(
        url: Option<&DatabaseUrl>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let given = url.map(|url| parse(url.0.trim())).transpose();
        let mut given = given.context("the database URL cannot be used")?.unwrap_or_default();
        given.retain(|_, value| !value.is_empty());
        for (key, name) in PARAMETERS {
            given.extend(
                variable(name).filter(|_| !given.contains_key(key)).map(|value| (key, value)),
            );
        }
        if let Some(name) = UNSUPPORTED.into_iter().find(|name| variable(name).is_some()) {
            bail!(
                "{name} is not supported; unset it, and use --database-url or PGHOST and PGPASSWORD"
            );
        }
        let get = |key| given.get(key).map(String::as_str);
        let hosts: Vec<_> = get("host")
            .context("no database is named; pass --database-url, or set PGHOST")?
            .split(',')
            .collect();
        let ports: Vec<_> = get("port").unwrap_or_default().split(',').collect();
        ensure!(
            [1, hosts.len()].contains(&ports.len()),
            "the database needs one port, or one for each host"
        );
        let schema = get("schema").unwrap_or("moorline");
        ensure!(
            schema.len() < 64
                && schema.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')),
            "the database's `schema` must be up to 63 lower-case letters, digits and underscores"
        );
        let seconds = get("connect_timeout")
            .unwrap_or("5")
            .parse()
            .ok()
            .filter(|seconds| (1..=600).contains(seconds));
        let identity = match (get("sslcert"), get("sslkey")) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => bail!("the database's `sslcert` and `sslkey` go together; add the missing one"),
        };
        let servers =
            hosts.iter().zip(ports.iter().cycle()).map(|(host, port)| server(host, port, &given));
        Ok(Self {
            servers: servers.collect::<Result<_>>()?,
            schema: schema.into(),
            time_limit: Duration::from_secs(
                seconds.context("the database's `connect_timeout` must be 1 to 600 seconds")?,
            ),
            authority: get("sslrootcert").filter(|path| *path != "system").map(PathBuf::from),
            checks_name: get("sslmode") != Some("verify-ca"),
            identity,
        })
    }

    /// The files are read for each connection, so a renewed certificate needs no restart.
    pub fn tls(&self, server: &Server) -> Result<Option<ClientConfig>> {
        if server.config.get_ssl_mode() == SslMode::Disable {
            return Ok(None);
        }
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let identity =
            self.identity.as_ref().map(|(chain, key)| anyhow::Ok((read(chain)?, read(key)?)));
        let pems = Pems {
            authority: self.authority.as_ref().map(read).transpose()?,
            identity: identity.transpose()?,
        };
        let config = tls::config(&pems, tls::Verify::Database { checks_name: self.checks_name })
            .context("check `sslrootcert`, `sslcert` and `sslkey`")?;
        let mut config = ClientConfig::clone(&config);
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Some(config))
    }
}

fn server(host: &str, port: &str, given: &Parameters) -> Result<Server> {
    let get = |key| given.get(key).map(String::as_str);
    let port = if port.is_empty() { Some(5432) } else { port.parse().ok() };
    let port =
        port.with_context(|| format!("the database's port is not a number up to 65535; {FORM}"))?;
    let is_socket = host.starts_with('/');
    let is_local =
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let mut config = Config::new();
    config.host(host).port(port).application_name(get("application_name").unwrap_or("moorline"));
    config.ssl_mode(match get("sslmode") {
        None if is_local && get("sslrootcert").or(get("sslcert")).is_none() => SslMode::Disable,
        None | Some("require" | "verify-ca" | "verify-full" | "allow" | "prefer") if is_socket => {
            SslMode::Disable
        }
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some("allow" | "prefer") => SslMode::Prefer,
        Some("disable") => SslMode::Disable,
        Some(_) => {
            bail!("the database's `sslmode` must be disable, prefer, verify-ca or verify-full")
        }
    });
    config.channel_binding(match get("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        None | Some("prefer") => ChannelBinding::Prefer,
        Some("require") => ChannelBinding::Require,
        Some(_) => bail!("the database's `channel_binding` must be disable, prefer or require"),
    });
    ensure!(
        matches!(get("target_session_attrs"), None | Some("any" | "read-write" | "primary")),
        "the database must take writes; leave `target_session_attrs` out"
    );
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    config.keepalives_idle(Duration::from_secs(10)).keepalives_interval(Duration::from_secs(5));
    config.tcp_user_timeout(Duration::from_secs(20));
    for (key, value) in given {
        match *key {
            "user" => config.user(value),
            "password" => config.password(value),
            "dbname" => config.dbname(value),
            "options" => config.options(value),
            _ => continue,
        };
    }
    Ok(Server { name: text::printable(&format!("{host}:{port}")), config })
}

/// No general parser of URLs takes several hosts, and the driver's knows neither certificates nor what was left out.
fn parse(url: &str) -> Result<Parameters> {
    let malformed = || anyhow!(FORM);
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or_else(malformed)?;
    // At the last one, so that no part of a password is taken for a host, which messages show.
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    ensure!(!login.contains(['/', '?']), FORM);
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (addresses, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = addresses
        .split(',')
        .map(|address| match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host.trim_matches(['[', ']']), port),
            None => (address.trim_matches(['[', ']']), ""),
        })
        .unzip();
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts),
        ("port", &ports),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').ok_or_else(malformed)?);
    }
    let decode = |(key, value): (&str, &str)| {
        let names = PARAMETERS.map(|(name, _)| name);
        let Some(key) = names.into_iter().find(|name| *name == key) else {
            // What looks like no parameter may be the rest of a password.
            let is_plain = !query.contains("password=")
                && key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
            let named =
                if is_plain { format!(" `{}`", text::printable(key)) } else { String::new() };
            bail!("it has an unknown parameter{named}; use {}", names.join(", "));
        };
        Ok((key, percent_decode_str(value).decode_utf8().map_err(|_| malformed())?.into_owned()))
    };
    pairs.into_iter().map(decode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let url = (!url.is_empty()).then(|| DatabaseUrl(url.into()));
        let variable = |name: &str| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
        };
        Settings::read(url.as_ref(), variable)
    }

    #[test]
    fn the_url_beats_the_variables_which_fill_in_the_rest() {
        let variables =
            [("PGHOST", "other"), ("PGPORT", "6000"), ("PGUSER", "ann"), ("PGPASSWORD", "old")];
        let settings = read("postgresql://:p%2Fw@d@db/fleet?schema=two\n", &variables).unwrap();
        let Server { name, config } = &settings.servers[0];
        assert_eq!((name.as_str(), settings.schema.as_str()), ("db:6000", "two"));
        assert_eq!((config.get_user(), config.get_dbname()), (Some("ann"), Some("fleet")));
        assert_eq!(config.get_password(), Some(&b"p/w@d"[..]));
        let servers = read("postgres://a:1,[::1],[::2]:3", &[]).unwrap().servers;
        assert_eq!(
            servers.iter().map(|server| &server.name).collect::<Vec<_>>(),
            ["a:1", "::1:5432", "::2:3"]
        );
    }

    #[test]
    fn tls_is_required_unless_the_server_is_local_or_the_operator_says_so() {
        for (url, mode) in [
            ("postgres://db", SslMode::Require),
            ("postgres://db?sslmode=disable", SslMode::Disable),
            ("postgres://127.0.0.1", SslMode::Disable),
            ("postgres://localhost?sslrootcert=ca.pem", SslMode::Require),
            ("postgres://localhost?sslmode=require", SslMode::Require),
            ("postgres://%2Frun%2Fpostgresql?sslmode=require", SslMode::Disable),
        ] {
            assert_eq!(read(url, &[]).unwrap().servers[0].config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (url, variables, named) in [
            ("", &[][..], "PGHOST"),
            ("mysql://u:secret@db", &[], "postgres://USER"),
            ("postgres://u:secret", &[], "port"),
            ("postgres://u:a/secret@db", &[], "percent-encoded"),
            ("postgres://db?password=a@secret", &[], "percent-encoded"),
            ("postgres://db?password=a&secret=1", &[], "unknown parameter"),
            ("postgres://u:secret@db?ssl_mode=require", &[], "`ssl_mode`"),
            ("postgres://u:secret@db?sslmode=on", &[], "`sslmode`"),
            ("postgres://u:secret@db?sslkey=k", &[], "`sslcert`"),
            ("postgres://u:secret@db?schema=a%22b", &[], "`schema`"),
            ("postgres://u:secret@db", &[("PGSERVICE", "x")], "PGSERVICE"),
        ] {
            let error = format!("{:#}", read(url, variables).err().unwrap());
            assert!(error.contains(named) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
