//! Hashes and seals the hub's objects with keys that only this installation has.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

#[derive(Clone)]
pub struct Sealer {
    hashing: hmac::Key,
    sealing: LessSafeKey,
}

impl Sealer {
    pub fn new(key: &hmac::Key) -> Self {
        let derive = |purpose: &str| hmac::sign(key, purpose.as_bytes());
        let sealing =
            UnboundKey::new(&CHACHA20_POLY1305, derive("seal the hub's objects").as_ref())
                .expect("SHA-256 gives 32 bytes");
        let hashing = hmac::Key::new(hmac::HMAC_SHA256, derive("hash the hub's objects").as_ref());
        Self { hashing, sealing: LessSafeKey::new(sealing) }
    }

    /// A hash that gives no way to guess at `content`.
    pub fn digest(&self, content: &str) -> String {
        hex::encode(&hmac::sign(&self.hashing, content.as_bytes()).as_ref()[..16])
    }

    /// One line of base64.
    pub fn seal(&self, content: &str) -> String {
        let nonce = rand::random::<[u8; NONCE_LEN]>();
        let mut bytes = content.as_bytes().to_vec();
        self.sealing
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("it is far below the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    /// None if it is damaged, or was sealed with another key.
    pub fn open<T: serde::de::DeserializeOwned>(&self, sealed: impl AsRef<[u8]>) -> Option<T> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        serde_json::from_slice(self.sealing.open_in_place(nonce, Aad::empty(), rest).ok()?).ok()
    }
}
