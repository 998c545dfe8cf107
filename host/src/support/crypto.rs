//! Digests, and the cryptography behind every TLS connection.

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is what kube uses and needs no CMake"
)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// For a digest that is stored, and so must be the same in every build.
pub fn short_hash(bytes: &[u8]) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    u64::from_be_bytes(*digest.as_ref().first_chunk().expect("it has 32 bytes"))
}
