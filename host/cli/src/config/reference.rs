//! Keeps `docs/configuration.md` true.

use std::collections::BTreeSet;

use clap::Args;

use super::{File, Flags};

const PAGE: &str = include_str!("../../../../docs/configuration.md");

/// The code in one column of every table.
fn column(index: usize) -> BTreeSet<String> {
    let cells = PAGE
        .lines()
        .filter(|line| line.starts_with("| `"))
        .filter_map(|row| row.split(" | ").nth(index));
    cells.filter_map(|cell| Some(cell.split('`').nth(1)?.split(' ').next()?.to_owned())).collect()
}

/// The keys that may stand at a place in the file, which serde lists when it meets another.
fn keys_at(place: &str) -> Vec<String> {
    let path = place.rsplit('.').filter(|key| !key.is_empty());
    let file =
        path.fold(serde_json::json!({"unknown": 1}), |inner, key| serde_json::json!({key: inner}));
    let error = serde_json::from_value::<File>(file).err().unwrap().to_string();
    let keys = error.split('`').skip(3).step_by(2);
    keys.map(|key| format!("{place}.{key}").trim_start_matches('.').to_owned()).collect()
}

#[test]
fn the_page_has_every_key_and_no_other() {
    let documented = column(0);
    let parents: BTreeSet<_> =
        documented.iter().filter_map(|key| Some(key.rsplit_once('.')?.0)).chain([""]).collect();
    let is_parent = |key: &String| {
        parents.iter().any(|parent| format!("{parent}.").starts_with(&format!("{key}.")))
    };
    let keys: BTreeSet<_> =
        parents.iter().flat_map(|place| keys_at(place)).filter(|key| !is_parent(key)).collect();
    assert_eq!(keys.symmetric_difference(&documented).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_flag_has_its_variable_and_its_place_on_the_page() {
    let command = Flags::augment_args(clap::Command::new("run"));
    let mut flags = BTreeSet::new();
    for argument in command.get_arguments() {
        let flag = argument.get_long().unwrap();
        assert_eq!(
            argument.get_env().unwrap(),
            format!("MOORLINE_{}", flag.to_uppercase().replace('-', "_")).as_str()
        );
        flags.insert(format!("--{flag}"));
    }
    assert!(flags.remove("--config") && PAGE.contains("--config FILE"));
    assert_eq!(
        column(1).into_iter().filter(|cell| cell.starts_with("--")).collect::<BTreeSet<_>>(),
        flags
    );
}
