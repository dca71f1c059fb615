//! Downloads etcd and Kubernetes from their makers, and checks them against the published SHA-256 sums.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use ureq::Agent;

use crate::{TIMEOUT, api};

/// The largest program, kube-apiserver, is about 90 MB.
const MAX_DOWNLOAD: u64 = 512 << 20;

/// Where the releases are, and which to take.
pub struct Releases {
    pub kubernetes_url: String,
    pub etcd_url: String,
    pub etcd_version: String,
    /// As Go names it.
    pub architecture: String,
}

impl Default for Releases {
    fn default() -> Self {
        let architecture = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Self {
            kubernetes_url: "https://dl.k8s.io/release".to_owned(),
            etcd_url: "https://github.com/etcd-io/etcd/releases/download".to_owned(),
            etcd_version: "3.6.5".to_owned(),
            architecture: architecture.to_owned(),
        }
    }
}

impl Releases {
    /// Puts `kube-apiserver`, `kube-controller-manager`, `kubectl` and `etcd` into `dir`.
    pub(super) fn download(&self, version: &str, dir: &Path) -> Result<()> {
        ensure!(OS == "linux", "kube-apiserver is released for Linux only");
        let Self { kubernetes_url, etcd_url, etcd_version, architecture } = self;
        eprintln!(
            "Downloading Kubernetes {version} and etcd {etcd_version} into {}",
            dir.display()
        );
        fs::create_dir_all(dir)?;
        for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
            let url = format!("{kubernetes_url}/v{version}/bin/linux/{architecture}/{name}");
            let sum = String::from_utf8(fetch(&format!("{url}.sha256"))?)?;
            let program = fetch_verified(&url, sum.split_whitespace().next().unwrap_or_default())?;
            save_program(program.as_slice(), &dir.join(name))?;
        }

        let release = format!("{etcd_url}/v{etcd_version}");
        let stem = format!("etcd-v{etcd_version}-linux-{architecture}");
        let sums = String::from_utf8(fetch(&format!("{release}/SHA256SUMS"))?)?;
        let sum =
            sums.lines().find_map(|line| line.trim_end().strip_suffix(&format!("{stem}.tar.gz")));
        let sum =
            sum.with_context(|| format!("{release}/SHA256SUMS does not list {stem}.tar.gz"))?;
        let archive =
            fetch_verified(&format!("{release}/{stem}.tar.gz"), sum.trim_end_matches([' ', '*']))?;
        for entry in tar::Archive::new(GzDecoder::new(archive.as_slice())).entries()? {
            let entry = entry?;
            if entry.path()? == Path::new(&stem).join("etcd") {
                return save_program(entry, &dir.join("etcd"));
            }
        }
        bail!("{stem}.tar.gz holds no etcd")
    }
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let config = Agent::config_builder().tls_config(api::tls().build());
    let agent =
        config.timeout_connect(Some(TIMEOUT)).timeout_per_read(Some(TIMEOUT)).build().new_agent();
    let body = agent
        .get(url)
        .call()
        .and_then(|answer| answer.into_body().with_config().limit(MAX_DOWNLOAD).read_to_vec());
    body.with_context(|| format!("downloading {url}"))
}

fn fetch_verified(url: &str, published: &str) -> Result<Vec<u8>> {
    let bytes = fetch(url)?;
    let actual = hex::encode(Sha256::digest(&bytes));
    ensure!(
        actual == published,
        "{url} has the checksum {actual}, but its makers published {published:?}; try again"
    );
    Ok(bytes)
}

fn save_program(mut content: impl Read, path: &Path) -> Result<()> {
    let mut file = fs::File::options().write(true).create_new(true).mode(0o755).open(path)?;
    io::copy(&mut content, &mut file)
        .with_context(|| format!("writing {}", path.display()))
        .map(drop)
}
