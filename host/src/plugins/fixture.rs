//! Real components, for the unit tests of other modules.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use tempfile::TempDir;

use super::{Chain, Plugins, Targets};
use crate::config::{Config, Flags};
use crate::data_dir::DataDir;
use crate::own::OwnObjects;
use crate::storage::Storage;

/// The predicates and outbound filters of a plugin folder with these files.
pub async fn chain(files: &[(&str, &[u8])]) -> Arc<Chain> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let config = config(folder.path());
    let members = ["east", "west"].map(String::from);
    let targets = Targets::new(&config, members.iter(), Default::default(), None);
    let chain = Plugins::load_once(&config, targets).await.unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), files.len(), "nothing is written");
    chain
}

/// An empty store of the plugin `memory`, and its data folder.
pub async fn storage() -> (Storage, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let config = config(folder.path());
    let data_dir = DataDir::open(&config.data_dir).unwrap();
    let started = Plugins::start(&config, &data_dir, OwnObjects::default(), Targets::default());
    (started.await.unwrap().1, folder)
}

fn config(folder: &Path) -> Config {
    let path = folder.to_str().unwrap();
    let args =
        ["run", "--storage", "memory", "--plugins", path, "--data-dir", &format!("{path}/data")];
    let matches = Flags::augment_args(clap::Command::new("run")).get_matches_from(args);
    Config::load(Flags::from_arg_matches(&matches).unwrap()).unwrap()
}
