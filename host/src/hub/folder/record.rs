//! Keeps a folder's objects in the data folder, so that UIDs and last good objects outlive a restart.
//!
//! Of a Secret only its identity and a keyed hash are kept. Other objects may hold credentials too, so each is sealed
//! with a key that is not in this file.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::{Entry, Ledger};
use super::manifest::Id;
use crate::data_dir;
use crate::identity::Identity;

pub struct Record {
    path: PathBuf,
    hashing: hmac::Key,
    sealing: LessSafeKey,
    /// What was last saved. Status is not part of it: controllers work that out again.
    saved: Option<(PathBuf, Vec<(Id, Entry)>)>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    root: PathBuf,
    objects: Vec<SavedObject>,
}

#[derive(Serialize, Deserialize)]
struct SavedObject {
    #[serde(flatten)]
    id: Id,
    #[serde(flatten)]
    entry: Entry,
    sealed: Option<String>,
}

impl Record {
    pub fn new(path: PathBuf, identity: &Identity) -> Self {
        let derive = |purpose: &str| hmac::sign(&identity.signing_key(), purpose.as_bytes());
        let sealing =
            UnboundKey::new(&CHACHA20_POLY1305, derive("seal the hub's objects").as_ref())
                .expect("SHA-256 gives 32 bytes");
        let hashing = hmac::Key::new(hmac::HMAC_SHA256, derive("hash the hub's objects").as_ref());
        Self { path, hashing, sealing: LessSafeKey::new(sealing), saved: None }
    }

    pub fn digest(&self, content: &Value) -> String {
        hex::encode(&hmac::sign(&self.hashing, content.to_string().as_bytes()).as_ref()[..16])
    }

    pub fn load(&mut self) -> Result<Option<Ledger>> {
        let Some(Saved { root, objects }) = data_dir::load(&self.path)? else { return Ok(None) };
        let restore = |SavedObject { id, entry, sealed }| {
            (
                id,
                Entry {
                    object: sealed.and_then(|sealed| self.open(&sealed)).map(Arc::new),
                    ..entry
                },
            )
        };
        let ledger = Ledger { root, entries: objects.into_iter().map(restore).collect() };
        self.saved = Some(outline(&ledger));
        Ok(Some(ledger))
    }

    /// Writes only if something other than a status has changed.
    pub fn save(&mut self, ledger: &Ledger) -> Result<()> {
        let outline = outline(ledger);
        if self.saved.as_ref() != Some(&outline) {
            let objects = ledger.entries.iter().map(|(id, entry)| {
                let sealed = entry
                    .object
                    .as_ref()
                    .filter(|_| !id.is_secret())
                    .map(|object| self.seal(object));
                SavedObject { id: id.clone(), entry: entry.clone(), sealed }
            });
            data_dir::save(
                &self.path,
                &Saved { root: ledger.root.clone(), objects: objects.collect() },
            )?;
            self.saved = Some(outline);
        }
        Ok(())
    }

    fn seal(&self, object: &Value) -> String {
        let (nonce, mut bytes) =
            (rand::random::<[u8; NONCE_LEN]>(), object.to_string().into_bytes());
        self.sealing
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("it is far below the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    fn open(&self, sealed: &str) -> Option<Value> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        serde_json::from_slice(
            self.sealing
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), rest)
                .ok()?,
        )
        .ok()
    }
}

fn outline(ledger: &Ledger) -> (PathBuf, Vec<(Id, Entry)>) {
    (
        ledger.root.clone(),
        ledger
            .entries
            .iter()
            .map(|(id, entry)| (id.clone(), Entry { object: None, ..entry.clone() }))
            .collect(),
    )
}
