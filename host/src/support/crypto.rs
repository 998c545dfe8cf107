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
