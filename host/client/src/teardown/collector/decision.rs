//! What becomes of a dependent, given how its owners stand.

use crate::teardown::object::{Object, Owner};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerState {
    /// Or not known to be otherwise.
    Alive,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Keep,
    /// It stays, with only these owners.
    KeepOwners(Vec<Owner>),
    /// With this propagation policy.
    Delete(&'static str),
}

/// `owner_states` has one entry for each of the object's owners.
pub fn decide(object: &Object, owner_states: &[OwnerState], has_dependents: bool) -> Decision {
    let alive = object
        .owners
        .iter()
        .zip(owner_states)
        .filter(|(_, owner_state)| **owner_state == OwnerState::Alive);
    let alive: Vec<_> = alive.map(|(owner, _)| owner.clone()).collect();
    let has = |finalizer| object.finalizers.iter().any(|own| own == finalizer);
    match alive.len() {
        count if count == object.owners.len() => Decision::Keep,
        1.. => Decision::KeepOwners(alive),
        0 if has_dependents && owner_states.contains(&OwnerState::Waiting) => {
            Decision::Delete("Foreground")
        }
        0 if has(ORPHAN) => Decision::Delete("Orphan"),
        0 if has(FOREGROUND) => Decision::Delete("Foreground"),
        0 => Decision::Delete("Background"),
    }
}

#[cfg(test)]
mod tests {
    use super::OwnerState::{Alive, Gone, Waiting};
    use super::*;
    use crate::teardown::tests::object;

    #[test]
    fn one_living_owner_keeps_a_dependent() {
        let first = || object("x", &[("Secret", "a")]).owners;
        for (case, owner_states, finalizer, has_dependents, want) in [
            ("no owner", &[][..], None, false, Decision::Keep),
            ("all alive", &[Alive, Alive], None, false, Decision::Keep),
            ("one gone", &[Alive, Gone], None, false, Decision::KeepOwners(first())),
            ("one waiting", &[Alive, Waiting], None, true, Decision::KeepOwners(first())),
            ("all gone", &[Gone, Gone], None, true, Decision::Delete("Background")),
            ("a leaf of a waiting owner", &[Waiting], None, false, Decision::Delete("Background")),
            (
                "a branch of one",
                &[Gone, Waiting],
                Some(ORPHAN),
                true,
                Decision::Delete("Foreground"),
            ),
            ("its own wish to orphan", &[Gone], Some(ORPHAN), true, Decision::Delete("Orphan")),
            (
                "its own wish to wait",
                &[Gone],
                Some(FOREGROUND),
                true,
                Decision::Delete("Foreground"),
            ),
        ] {
            let mut dependent =
                object("x", &[("Secret", "a"), ("Secret", "b")][..owner_states.len()]);
            dependent.finalizers.extend(finalizer.map(String::from));
            assert_eq!(decide(&dependent, owner_states, has_dependents), want, "{case}");
        }
    }
}
