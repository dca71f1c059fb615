//! The members that came from the hub, and which hub that was. It outlives restarts, so that a deletion is noticed
//! whenever it happened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use moorline_core::data_dir;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberList {
    pub hub: Option<String>,
    /// The hub has been seen to go back in time.
    pub restored: bool,
    pub members: BTreeMap<String, ListedMember>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ListedMember {
    pub uid: String,
    pub generation: u64,
    /// Its purge has been decided on.
    pub leaving: bool,
}

pub struct MemberListFile {
    path: PathBuf,
    saved: MemberList,
}

impl MemberList {
    /// Why nothing is to be removed on this hub's word.
    pub fn untrusted_reason(&self, identity: &str) -> Option<&'static str> {
        if self.hub.as_ref().is_some_and(|recorded| recorded != identity) {
            return Some("the hub has been replaced by a different one");
        }
        self.restored
            .then_some("the hub has gone back to an earlier state, as after a restore from backup")
    }

    pub fn trust(&mut self, identity: &str) {
        (self.hub, self.restored) = (Some(identity.to_owned()), false);
    }

    pub fn enrol(&mut self, name: &str, uid: &str, generation: u64) {
        let held = self.members.entry(name.to_owned()).or_default();
        if !held.leaving {
            self.restored |= held.uid == uid && generation < held.generation;
            *held = ListedMember { uid: uid.to_owned(), generation, leaving: false };
        }
    }
}

impl MemberListFile {
    pub fn open(path: &Path) -> Result<(Self, MemberList)> {
        let saved: MemberList = data_dir::load(path)?.unwrap_or_default();
        Ok((Self { path: path.to_owned(), saved: saved.clone() }, saved))
    }

    pub fn save(&mut self, member_list: &MemberList) -> Result<()> {
        if self.saved != *member_list {
            data_dir::save(&self.path, member_list)?;
            self.saved = member_list.clone();
        }
        Ok(())
    }
}
