//! What it takes to reach an API server, wherever that was written down.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, Uri};

use super::{Exec, Tunnel};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// It has no `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Access {
    /// A URL, perhaps with a path that every request goes under.
    pub server: String,
    /// PEM certificates to trust in place of the system's.
    pub authority: Option<Material>,
    pub skip_tls_verify: bool,
    /// The name to expect in the server's certificate, if not that in the URL.
    pub server_name: Option<String>,
    pub proxy_url: Option<String>,
    /// Whether the environment's proxies are not for this server.
    pub ignores_proxies: bool,
    /// Takes the place of all of the above.
    pub tunnel: Option<Tunnel>,
    /// A PEM certificate chain and its key.
    pub identity: Option<(Material, Material)>,
    pub token: Option<Material>,
    /// A user name and a password.
    pub basic: Option<(String, String)>,
    pub exec: Option<Exec>,
    /// Sent with every request, as for impersonation.
    pub headers: HeaderMap,
}

/// A certificate, key or token. A file is read again now and then, so that it can be rotated.
#[derive(Clone, PartialEq)]
pub enum Material {
    Inline(Vec<u8>),
    File(PathBuf),
}

impl Access {
    pub fn through(tunnel: Tunnel) -> Self {
        // The agent checks the server's certificate.
        Self {
            server: "agent".into(),
            skip_tls_verify: true,
            tunnel: Some(tunnel),
            ..Self::default()
        }
    }

    /// The server's URL. It may be shown: one with a password in it is refused.
    pub fn url(&self) -> Result<Uri> {
        const EXPECTED: &str = "its `server` is not a URL such as https://host:6443";
        let scheme = if self.server.contains("://") { "" } else { "https://" };
        let url: Uri = format!("{scheme}{}", self.server).parse().ok().context(EXPECTED)?;
        let authority = url.authority().context(EXPECTED)?;
        ensure!(
            !authority.as_str().contains('@'),
            "its `server` holds a user name; move that to the context's user"
        );
        let has_valid_port = authority.port().is_some() || authority.as_str() == authority.host();
        let is_http = matches!(url.scheme_str(), Some("http" | "https"));
        ensure!(
            is_http && has_valid_port && !authority.host().is_empty() && url.query().is_none(),
            EXPECTED
        );
        Ok(url)
    }

    /// Whether it names a file to read or a program to run, which only a trusted source should be allowed to.
    pub fn uses_this_machine(&self) -> bool {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        let mut materials = self.authority.iter().chain(&self.token).chain(identity);
        self.exec.is_some() || materials.any(|material| matches!(material, Material::File(_)))
    }
}

impl Material {
    pub(super) fn read(&self, what: &str) -> Result<Vec<u8>> {
        let path = match self {
            Self::Inline(bytes) => return Ok(bytes.clone()),
            Self::File(path) => path,
        };
        let read = || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MAX_FILE_BYTES,
                "it is larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            );
            moorline_core::yaml::decode(&bytes)
        };
        read()
            .map(String::into_bytes)
            .with_context(|| format!("cannot read the {what} in {}", path.display()))
    }
}
