//! Real components, for the unit tests of other modules.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use moorline_core::data_dir::DataDir;
use moorline_core::resource::{ResourceInfo, built_in_types};
use moorline_sdk::Member;
use tempfile::TempDir;

use super::{Chain, Embedded, KnownMembers, Plugins, Settings, Targets, install_embedded};
use crate::local_objects::LocalObjects;
use crate::storage::Storage;

/// Members by these names, with no labels and only the kinds of Kubernetes itself.
pub struct FixedMembers(pub &'static [&'static str]);

impl Targets for FixedMembers {
    fn is_pending(&self) -> bool {
        false
    }

    fn members(&self) -> KnownMembers {
        let member = |name: &&str| Member { name: (*name).into(), labels: Vec::new() };
        KnownMembers { members: self.0.iter().map(member).collect(), is_complete: true }
    }

    fn has_type(&self, is_wanted: &dyn Fn(&ResourceInfo) -> bool) -> bool {
        built_in_types().iter().any(is_wanted)
    }
}

/// The predicates and outbound filters of a plugin folder with these files.
pub async fn chain(embedded: Embedded, files: &[(&str, &[u8])]) -> Arc<Chain> {
    install_embedded(embedded);
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    let members = Arc::new(FixedMembers(&["east", "west"]));
    let chain = Plugins::load_once(&settings(folder.path()), members).await.unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), files.len(), "nothing is written");
    chain
}

/// An empty store of the plugin `memory`, and its data folder.
pub async fn storage(embedded: Embedded) -> (Storage, TempDir) {
    install_embedded(embedded);
    let folder = tempfile::tempdir().unwrap();
    let settings = settings(folder.path());
    let data_dir = DataDir::open(&folder.path().join("data")).unwrap();
    let members = Arc::new(FixedMembers(&[]));
    let started = Plugins::start(&settings, &data_dir, LocalObjects::default(), members);
    (started.await.unwrap().1, folder)
}

fn settings(folder: &Path) -> Settings {
    Settings { folder: Some(folder.into()), storage: "memory".into(), ..Settings::default() }
}
