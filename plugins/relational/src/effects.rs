//! Decides which revisions a batch of writes makes. It knows no SQL.

use std::collections::HashMap;

use moorline_sdk::storage::{Action, Object, Write};

/// The version that a key has now.
pub struct Live {
    pub revision: u64,
    pub digest: Vec<u8>,
}

/// One change to one object.
pub struct Effect<'a> {
    pub write: &'a Write,
    /// The write's place in its batch.
    pub index: usize,
    pub revision: u64,
    /// The revision that wrote the version which this one ends.
    pub previous: Option<u64>,
    /// None for a deletion.
    pub object: Option<&'a Object>,
}

/// `stored` holds, for each write, what its key had before the batch.
pub fn effects<'a>(writes: &'a [Write], stored: &'a [Option<Live>], head: u64) -> Vec<Effect<'a>> {
    let mut present = HashMap::with_capacity(writes.len());
    let mut effects = Vec::with_capacity(writes.len());
    for (index, (write, stored)) in writes.iter().zip(stored).enumerate() {
        let live = present
            .entry((&write.namespace, &write.name))
            .or_insert_with(|| stored.as_ref().map(|live| (live.revision, &live.digest)));
        let object = match &write.action {
            Action::Put(object) if live.is_none_or(|(_, digest)| *digest != object.digest) => {
                Some(object)
            }
            Action::Delete if live.is_some() => None,
            _ => continue,
        };
        let revision = head + 1 + effects.len() as u64;
        effects.push(Effect {
            write,
            index,
            revision,
            previous: live.map(|(revision, _)| revision),
            object,
        });
        *live = object.map(|object| (revision, &object.digest));
    }
    effects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_to_a_key_sees_the_ones_before_it() {
        let put = |digest| {
            Action::Put(Object {
                digest: vec![digest],
                body: Vec::new(),
                created: 0,
                terms: Vec::new(),
            })
        };
        let writes = [put(1), put(2), Action::Keep, Action::Delete, Action::Delete, put(2), put(2)]
            .map(|action| Write { namespace: "n".into(), name: "a".into(), action, stamp: None });
        let stored = writes.each_ref().map(|_| Some(Live { revision: 4, digest: vec![1] }));
        let effects = effects(&writes, &stored, 10);
        let got: Vec<_> = effects
            .iter()
            .map(|effect| (effect.revision, effect.previous, effect.object.is_some()))
            .collect();
        assert_eq!(got, [(11, Some(4), true), (12, Some(11), false), (13, None, true)]);
    }
}
