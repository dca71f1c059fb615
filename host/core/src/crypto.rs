//! The one provider of cryptography for every TLS connection.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use sha2::{Digest, Sha256};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The default starts with P-384, which makes a handshake far dearer.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
});

pub fn provider() -> Arc<CryptoProvider> {
    PROVIDER.clone()
}

/// For the crates that make their own TLS configuration.
pub fn install() {
    CryptoProvider::clone(&PROVIDER).install_default().ok();
}

/// As OCI spells it.
pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}
