//! What becomes of a dependent, given how its owners stand.

use crate::teardown::object::{Object, Owner};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Or not known to be otherwise.
    Alive,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Keep,
    /// It stays, with only these owners.
    KeepOwners(Vec<Owner>),
    /// With this propagation policy.
    Delete(&'static str),
}

/// `standings` has one entry for each of the object's owners.
pub fn verdict(object: &Object, standings: &[Standing], has_dependents: bool) -> Verdict {
    let alive =
        object.owners.iter().zip(standings).filter(|(_, standing)| **standing == Standing::Alive);
    let alive: Vec<_> = alive.map(|(owner, _)| owner.clone()).collect();
    let has = |finalizer| object.finalizers.iter().any(|own| own == finalizer);
    match alive.len() {
        count if count == object.owners.len() => Verdict::Keep,
        1.. => Verdict::KeepOwners(alive),
        0 if has_dependents && standings.contains(&Standing::Waiting) => {
            Verdict::Delete("Foreground")
        }
        0 if has(ORPHAN) => Verdict::Delete("Orphan"),
        0 if has(FOREGROUND) => Verdict::Delete("Foreground"),
        0 => Verdict::Delete("Background"),
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::{Alive, Gone, Waiting};
    use super::*;
    use crate::teardown::tests::object;

    #[test]
    fn one_living_owner_keeps_a_dependent() {
        let first = || object("x", &[("Secret", "a")]).owners;
        for (case, standings, finalizer, has_dependents, want) in [
            ("no owner", &[][..], None, false, Verdict::Keep),
            ("all alive", &[Alive, Alive], None, false, Verdict::Keep),
            ("one gone", &[Alive, Gone], None, false, Verdict::KeepOwners(first())),
            ("one waiting", &[Alive, Waiting], None, true, Verdict::KeepOwners(first())),
            ("all gone", &[Gone, Gone], None, true, Verdict::Delete("Background")),
            ("a leaf of a waiting owner", &[Waiting], None, false, Verdict::Delete("Background")),
            (
                "a branch of one",
                &[Gone, Waiting],
                Some(ORPHAN),
                true,
                Verdict::Delete("Foreground"),
            ),
            ("its own wish to orphan", &[Gone], Some(ORPHAN), true, Verdict::Delete("Orphan")),
            (
                "its own wish to wait",
                &[Gone],
                Some(FOREGROUND),
                true,
                Verdict::Delete("Foreground"),
            ),
        ] {
            let mut dependent = object("x", &[("Secret", "a"), ("Secret", "b")][..standings.len()]);
            dependent.finalizers.extend(finalizer.map(String::from));
            assert_eq!(verdict(&dependent, standings, has_dependents), want, "{case}");
        }
    }
}
