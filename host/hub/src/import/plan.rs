//! Decides which lifecycles a policy makes, keeps and deletes. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::spec::Address;

/// The name that a policy gives a source, none if it is not selected, or why that cannot be told.
pub type Choice = Result<Option<String>, String>;

/// A lifecycle that exists.
pub struct ExistingLifecycle {
    pub source: Address,
    pub ownership: Ownership,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Ours,
    /// Another policy's.
    Foreign,
    Orphan,
    Leaving,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// To be made, adopted or brought up to date.
    pub wanted: BTreeMap<String, Address>,
    pub unwanted: BTreeSet<String>,
    pub problems: Vec<String>,
}

/// `choices` has every object of the source type, which is a group and a resource.
pub fn plan(
    source_type: (&str, &str),
    choices: &[(Address, Choice)],
    held: &BTreeMap<String, ExistingLifecycle>,
) -> Plan {
    let mut plan = Plan::default();
    let chosen: BTreeMap<_, _> =
        choices.iter().map(|(source, choice)| (identity(source), choice)).collect();
    let selects_any = choices.iter().any(|(_, choice)| matches!(choice, Ok(Some(_))));
    for (name, ExistingLifecycle { source, .. }) in
        held.iter().filter(|(_, held)| held.ownership == Ownership::Ours)
    {
        match chosen.get(&identity(source)) {
            Some(Ok(Some(given))) if given == name => {}
            Some(Err(_)) => {}
            // In a folder, a misspelt type is merely one without objects.
            None if (source.group.as_str(), source.resource.as_str()) != source_type
                && !selects_any =>
            {
                plan.problems.push(format!(
                    "`{name}` came from {source}, and stays while the new `source` selects nothing"
                ));
            }
            _ => _ = plan.unwanted.insert(name.clone()),
        }
    }
    for (source, choice) in choices {
        let name = match choice {
            Ok(Some(name)) => name,
            Ok(None) => continue,
            Err(why) => {
                plan.problems.push(format!("for {source}, {why}"));
                continue;
            }
        };
        let rival = match held.get(name) {
            Some(held) if held.ownership == Ownership::Leaving || plan.unwanted.contains(name) => {
                continue;
            }
            Some(held) if held.ownership == Ownership::Foreign => Some("another policy".to_owned()),
            Some(held) if identity(&held.source) != identity(source) => {
                Some(held.source.to_string())
            }
            _ => plan.wanted.get(name).map(Address::to_string),
        };
        match rival {
            Some(rival) => plan.problems.push(format!(
                "{source} cannot be called `{name}`, since {rival} has that name; change `nameTemplate`"
            )),
            None => _ = plan.wanted.insert(name.clone(), source.clone()),
        }
    }
    plan
}

/// An object is the same at every version.
fn identity(address: &Address) -> [&str; 4] {
    [&address.group, &address.resource, &address.namespace, &address.name].map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(name: &str) -> Address {
        let resource = if name == "old" { "others" } else { "clusters" };
        Address { resource: resource.into(), name: name.into(), ..Address::default() }
    }

    #[test]
    fn a_name_stays_with_its_source_and_only_a_sure_answer_deletes() {
        use Ownership::*;
        // The lifecycle `x` exists. A choice is `SOURCE=NAME`, with `-` for not selected and `!` for a failure.
        for (case, (from, ownership), choices, wanted, is_deleted, problems) in [
            ("unchanged, and a new one", ("a", Ours), "a=x b=y", "x=a y=b", false, 0),
            ("gone", ("a", Ours), "", "", true, 0),
            ("no longer selected", ("a", Ours), "a=-", "", true, 0),
            ("renamed", ("a", Ours), "a=y", "y=a", true, 0),
            ("a template fails", ("a", Ours), "a=!", "", false, 1),
            ("a newcomer wants the name", ("b", Ours), "a=x b=x", "x=b", false, 1),
            ("two newcomers want one name", ("a", Ours), "a=x b=y c=y", "x=a y=b", false, 1),
            ("the name passes on later", ("a", Ours), "b=x", "", true, 0),
            ("another policy's", ("a", Foreign), "a=x", "", false, 1),
            ("an orphan is adopted", ("a", Orphan), "a=x", "x=a", false, 0),
            ("an orphan without its source", ("a", Orphan), "", "", false, 0),
            ("still being deleted", ("a", Leaving), "a=x", "", false, 0),
            ("a new type with nothing in it", ("old", Ours), "", "", false, 1),
            ("a new type in use", ("old", Ours), "a=y", "y=a", true, 0),
        ] {
            let choice = |text: &str| match text.split_once('=').unwrap() {
                (from, "-") => (source(from), Ok(None)),
                (from, "!") => (source(from), Err("it fails".into())),
                (from, name) => (source(from), Ok(Some(name.into()))),
            };
            let choices: Vec<_> = choices.split_whitespace().map(choice).collect();
            let held = BTreeMap::from([(
                "x".into(),
                ExistingLifecycle { source: source(from), ownership },
            )]);
            let plan = plan(("", "clusters"), &choices, &held);
            let made: Vec<_> =
                plan.wanted.iter().map(|(name, from)| format!("{name}={}", from.name)).collect();
            assert_eq!(
                (made.join(" ").as_str(), plan.unwanted.contains("x"), plan.problems.len()),
                (wanted, is_deleted, problems),
                "{case}"
            );
        }
    }
}
