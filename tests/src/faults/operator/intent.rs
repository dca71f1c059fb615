//! What one whole snapshot of the folder asks for, worked out without the host's own rules. It does no I/O.

use std::collections::BTreeSet;

/// The namespace of the operator's templates, and of their copies in the members.
pub const OPERATED: &str = "ops";
pub const MEMBERS: [&str; 2] = ["east", "west"];

/// A Deployment that is divided between the members.
pub const WEB: &str = "web";
/// A Deployment that runs in the favoured member only.
pub const SOLO: &str = "solo";
pub const SOLO_REPLICAS: u64 = 2;
/// A ConfigMap in both members.
pub const SETTINGS: &str = "settings";
/// How many ConfigMaps there are that never change. Half of them may be removed unasked, but not all.
pub const MAX_SPARES: usize = 12;

/// The sum of the members' weights. Totals are multiples of it, so that no share is rounded.
pub const TOTAL_WEIGHT: u64 = 4;

#[derive(Clone, Debug)]
pub struct Intent {
    /// The templates and their overrides both carry it, so a copy shows which of each it was made from.
    pub release: u64,
    pub web_replicas: u64,
    /// It has `solo`, and the larger weight for `web`.
    pub favoured: &'static str,
    /// It lacks the label that the policy of `web` selects.
    pub relabelled: Option<&'static str>,
    pub suspended: Option<&'static str>,
    pub spares: usize,
    /// The policy of `solo` has been deleted, which asks for no change.
    pub lacks_policy: bool,
}

/// The labels by which a copy tells where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// From the template.
    pub release: u64,
    /// From the override.
    pub site: Option<String>,
}

impl Default for Intent {
    fn default() -> Self {
        Self {
            release: 1,
            web_replicas: 2 * TOTAL_WEIGHT,
            favoured: MEMBERS[0],
            relabelled: None,
            suspended: None,
            spares: MAX_SPARES,
            lacks_policy: false,
        }
    }
}

impl Intent {
    /// The names of the objects that belong in a member.
    pub fn names(&self, member: &str) -> BTreeSet<String> {
        let solo = (member == self.favoured).then_some(SOLO);
        let released = [WEB, SETTINGS].into_iter().chain(solo).map(str::to_owned);
        released.chain((0..self.spares).map(spare)).collect()
    }

    pub fn content(&self, member: &str, name: &str) -> Content {
        if ![WEB, SOLO, SETTINGS].contains(&name) {
            return Content { release: 0, site: None };
        }
        Content { release: self.release, site: Some(self.site(member)) }
    }

    pub fn site(&self, member: &str) -> String {
        format!("{member}-{}", self.release)
    }

    /// Each Deployment's replicas over both members.
    pub fn totals(&self) -> [(&'static str, u64); 2] {
        [(WEB, self.web_replicas), (SOLO, SOLO_REPLICAS)]
    }

    pub fn weight(&self, member: &str) -> u64 {
        if member == self.favoured { TOTAL_WEIGHT - 1 } else { 1 }
    }

    /// A member's replicas right after a move. Later scaling may leave them uneven.
    pub fn shares(&self, member: &str) -> [(&'static str, u64); 2] {
        let web = self.web_replicas / TOTAL_WEIGHT * self.weight(member);
        let solo = if member == self.favoured { SOLO_REPLICAS } else { 0 };
        [(WEB, web), (SOLO, solo)]
    }
}

pub fn spare(number: usize) -> String {
    format!("spare-{number}")
}

pub fn other(member: &str) -> &'static str {
    if member == MEMBERS[0] { MEMBERS[1] } else { MEMBERS[0] }
}
