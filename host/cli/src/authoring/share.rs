//! `moorline plugin push` and `pull`. Both check that the file is a plugin, and print the reference that pins it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use moorline_sandbox::oci::{self, PublicKey, Pulled, Reference};

use super::save;
use super::trial::{Cache, Loaded};

#[derive(Debug, clap::Args)]
pub struct PushArgs {
    /// A .wasm file, or the name of a built-in plugin
    plugin: PathBuf,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Debug, clap::Args)]
pub struct PullArgs {
    #[command(flatten)]
    remote: Remote,
    /// The file to write [default: NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Refuse the plugin unless this cosign public key has signed it; may be repeated, and then one of them must have
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
struct Remote {
    /// REGISTRY/NAME:TAG, or for a pull also REGISTRY/NAME@sha256:DIGEST
    reference: Reference,
    /// Use HTTP without TLS, as is always done on loopback
    #[arg(long)]
    plain_http: bool,
}

pub async fn push(
    PushArgs { plugin, remote: Remote { reference, plain_http } }: PushArgs,
) -> Result<()> {
    let plugin = Loaded::open(&plugin, Cache::Users).await?;
    let pushed = oci::push(&reference, plugin.wasm.to_vec(), &plugin.compiled, plain_http).await;
    say!("{}", pushed.with_context(|| format!("cannot push {reference}"))?)
}

pub async fn pull(
    PullArgs { remote: Remote { reference, plain_http }, output, keys }: PullArgs,
) -> Result<()> {
    let keys = keys.iter().map(|file| PublicKey::read(file)).collect::<Result<Vec<_>>>()?;
    let Pulled { wasm, pinned, .. } = oci::pull(&reference, plain_http, &keys)
        .await
        .with_context(|| format!("cannot pull {reference}"))?;
    let plugin =
        Loaded::compile(reference.name(), reference.to_string(), wasm.into(), None, Cache::Users)
            .await?;
    let file = output.unwrap_or_else(|| format!("{}.wasm", reference.name()).into());
    save(&file, &plugin.wasm)?;
    eprintln!("Wrote {}, a {} plugin", file.display(), plugin.compiled.world());
    say!("{pinned}")
}
