//! Decides which host should mirror which member: evenly, with as few moves as that takes. It does no I/O.
//!
//! Hosts that see the same Leases come to the same answer, and carrying out a part of it does not change the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lease::Profile;

pub type Hosts<'a> = BTreeMap<&'a str, Profile>;

/// Which hosts a member may go to.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// Those with this sharding name. For the empty name, all hosts if none has that.
    Shard(String),
    /// Those whose kubeconfigs have it.
    Kubeconfig,
    /// It stays where it is.
    Stay,
}

pub struct Candidate<'a> {
    pub name: &'a str,
    pub rule: &'a Rule,
    /// A live host.
    pub holder: Option<&'a str>,
}

impl Candidate<'_> {
    pub fn may_go_to(&self, host: &str, hosts: &Hosts<'_>) -> bool {
        let Some(profile) = hosts.get(host) else { return false };
        match self.rule {
            Rule::Shard(name) if *name == profile.sharding_name => true,
            Rule::Shard(name) => {
                name.is_empty() && hosts.values().all(|other| !other.sharding_name.is_empty())
            }
            Rule::Kubeconfig => profile.members.contains(self.name),
            Rule::Stay => self.holder == Some(host),
        }
    }
}

/// The host for each member that can have one.
pub fn spread<'a>(hosts: &Hosts<'a>, members: &[Candidate<'a>]) -> BTreeMap<&'a str, &'a str> {
    let mut shares: BTreeMap<&str, Vec<&Candidate<'_>>> =
        hosts.keys().map(|&host| (host, Vec::new())).collect();
    let lightest = |shares: &BTreeMap<&'a str, Vec<&Candidate<'a>>>, member: &Candidate<'_>| {
        let open = shares.iter().filter(|(host, _)| member.may_go_to(host, hosts));
        open.map(|(&host, share)| (share.len(), host)).min()
    };
    let mut homeless = Vec::new();
    for member in members {
        match member.holder.filter(|holder| member.may_go_to(holder, hosts)) {
            Some(holder) => shares.entry(holder).or_default().push(member),
            None => homeless.push(member),
        }
    }
    // Those with the least choice go first, so that the rest can even them out.
    homeless.sort_by_cached_key(|member| {
        hosts.keys().filter(|host| member.may_go_to(host, hosts)).count()
    });
    for member in homeless {
        if let Some((_, host)) = lightest(&shares, member) {
            shares.entry(host).or_default().push(member);
        }
    }
    loop {
        let mut heaviest_first: Vec<_> = shares.iter().collect();
        heaviest_first.sort_by_key(|(_, share)| Reverse(share.len()));
        let next = heaviest_first.into_iter().find_map(|(&from, share)| {
            share.iter().enumerate().rev().find_map(|(place, member)| {
                let (_, to) =
                    lightest(&shares, member).filter(|(load, _)| load + 1 < share.len())?;
                Some((from, place, to))
            })
        });
        let Some((from, place, to)) = next else { break };
        let member = shares.entry(from).or_default().remove(place);
        shares.entry(to).or_default().push(member);
    }
    shares
        .into_iter()
        .flat_map(|(host, share)| share.into_iter().map(move |member| (member.name, host)))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HOSTS: [&str; 5] = ["a", "b", "c", "d", "e"];

    #[test]
    fn a_member_goes_only_where_its_rule_allows() {
        let host = |shard: &str, members: &[&str]| Profile {
            sharding_name: shard.into(),
            members: members.iter().map(|&name| name.into()).collect(),
            ..Profile::default()
        };
        let mixed =
            Hosts::from([("a", host("eu", &[])), ("b", host("", &[])), ("c", host("us", &["m"]))]);
        let all_named = Hosts::from([("a", host("eu", &[]))]);
        for (hosts, rule, holder, want) in [
            (&mixed, Rule::Shard("us".into()), Some("b"), Some("c")),
            (&mixed, Rule::Shard("asia".into()), Some("b"), None),
            (&mixed, Rule::Shard(String::new()), Some("a"), Some("b")),
            (&all_named, Rule::Shard(String::new()), None, Some("a")),
            (&mixed, Rule::Kubeconfig, None, Some("c")),
            (&mixed, Rule::Stay, Some("a"), Some("a")),
            (&mixed, Rule::Stay, None, None),
        ] {
            let placed = spread(hosts, &[Candidate { name: "m", rule: &rule, holder }]);
            assert_eq!(placed.get("m").copied(), want, "{rule:?}");
        }
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

            #[test]
            fn shares_are_even_and_only_the_excess_moves(count in 1..=5usize, held in prop::collection::vec(0..5usize, 0..40)) {
                let hosts: Hosts<'_> = HOSTS[..count].iter().map(|&host| (host, Profile::default())).collect();
                let names = (0..held.len()).map(|n| format!("{n:02}")).collect::<Vec<_>>();
    let rule = Rule::Shard(String::new());
                let members: Vec<_> = names.iter().zip(&held)
                    .map(|(name, &host)| Candidate { name, rule: &rule, holder: HOSTS[..count].get(host).copied() })
                    .collect();
                let placed = spread(&hosts, &members);
                let least = held.len() / count;
    let spare = held.len() % count;
                prop_assert_eq!(placed.len(), held.len());
                for host in hosts.keys() {
                    prop_assert!((least..=least + 1).contains(&placed.values().filter(|to| *to == host).count()));
                }
                let loads = || (0..count).map(|host| held.iter().filter(|&&holder| holder == host).count());
                let may_stay = loads().map(|load| load.min(least)).sum::<usize>() + loads().filter(|&load| load > least).count().min(spare);
                prop_assert_eq!(members.iter().filter(|member| member.holder == Some(placed[member.name])).count(), may_stay);
            }
        }
}
