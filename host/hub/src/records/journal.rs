//! Moves the records of format 1 into the database. A journal has a stamp, and then one sealed line for each change.
//!
//! A line that a crash has left unfinished at the end is dropped. Damage anywhere else is refused.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use moorline_core::data_dir;
use moorline_core::id::Name;
use moorline_core::json_text::JsonText;
use moorline_core::sealing::Sealer;

use crate::database::{Database, FORMAT};

const STAMP: &str = "moorline-journal ";
pub const DAMAGED: &str = "it is damaged, or belongs with another identity.json; restore both from a backup, or remove its \
                           folder to start it again from nothing";

/// The Works of one template have one name and change together, so they are made neighbours.
pub fn key_of((namespace, name): &Name) -> String {
    format!("{name}/{namespace}")
}

/// Leaves a journal with only the present stamp, so that a release that reads journals refuses the folder.
pub fn migrate(path: &Path, plural: &str, sealer: &Sealer, database: &mut Database) -> Result<()> {
    let read = read(path, sealer).with_context(|| format!("cannot use {}", path.display()))?;
    if let Some(records) = &read {
        database.commit(|batch| {
            batch.clear(plural)?;
            records.iter().try_for_each(|(name, record)| {
                let sealed = sealer.seal(&serde_json::to_string(record)?);
                batch.set(plural, &key_of(name), Some(&sealed))
            })
        })?;
    }
    if read.is_some() || !path.exists() {
        data_dir::replace(path, format!("{STAMP}{FORMAT}\n").as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// None if there is nothing to migrate.
fn read(path: &Path, sealer: &Sealer) -> Result<Option<BTreeMap<Name, JsonText>>> {
    let file = match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut lines = io::BufRead::split(io::BufReader::new(file), b'\n');
    let stamp = String::from_utf8(lines.next().context(DAMAGED)??).unwrap_or_default();
    match stamp.strip_prefix(STAMP).and_then(|format| format.parse().ok()).context(DAMAGED)? {
        ..FORMAT => {}
        FORMAT => return Ok(None),
        newer => bail!(
            "it has format {newer}, and this version of Moorline reads format {FORMAT}; upgrade Moorline"
        ),
    }
    let mut entries = BTreeMap::new();
    let mut unreadable = 0;
    for line in lines {
        match sealer.open::<(Name, Option<JsonText>)>(line?) {
            None => unreadable += 1,
            Some(_) if unreadable > 0 => bail!(DAMAGED),
            Some((name, Some(entry))) => _ = entries.insert(name, entry),
            Some((name, None)) => _ = entries.remove(&name),
        }
    }
    if unreadable > 1 {
        bail!(DAMAGED);
    }
    Ok(Some(entries))
}

#[cfg(test)]
mod tests {
    use ring::hmac;
    use serde_json::json;

    use super::*;

    fn sealer(key: &str) -> Sealer {
        Sealer::new(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()))
    }

    #[test]
    fn a_journal_is_migrated_once_or_else_left_as_it_is() {
        let changes = [("a", Some("a")), ("b", Some("b")), ("c", Some("c")), ("a", None)];
        let lines = changes
            .map(|(name, it)| sealer("ours").seal(&json!([["", name], it]).to_string()) + "\n");
        let whole = format!("{STAMP}1\n{}", lines.concat()).into_bytes();
        let mut spoilt = whole.clone();
        spoilt[30] = b'!';
        for (case, bytes, key, want) in [
            ("whole", &whole[..], "ours", Ok("bc")),
            ("cut short", &whole[..whole.len() - 9], "ours", Ok("abc")),
            ("spoilt in the middle", &spoilt, "ours", Err("damaged")),
            ("another key", &whole, "theirs", Err("another identity.json")),
            ("newer", b"moorline-journal 3\n", "ours", Err("upgrade")),
            ("empty", b"", "ours", Err("damaged")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("works");
            fs::write(&path, bytes).unwrap();
            let mut database = Database::open(&folder.path().join("records.db")).unwrap();
            let outcome =
                (0..2).try_for_each(|_| migrate(&path, "works", &sealer(key), &mut database));
            let mut stored = String::new();
            let note = |sealed: &str| {
                sealer(key).open::<String>(sealed).map(|it| stored += &it).context("it is sealed")
            };
            database.read("works", note).unwrap();
            match (outcome, want) {
                (Ok(()), Ok(want)) => assert_eq!(stored, want, "{case}"),
                (Err(error), Err(want)) => {
                    assert!(format!("{error:#}").contains(want), "{case}: {error:#}");
                    assert_eq!((&*fs::read(&path).unwrap(), &*stored), (bytes, ""), "{case}");
                }
                (got, _) => panic!("{case}: {got:?}"),
            }
        }
    }
}
