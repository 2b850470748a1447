//! The cryptography of TLS: aws-lc's, with random numbers from the operating system.
//!
//! Unless it was built with a variable that only our own checkout sets, aws-lc's generator gathers
//! CPU jitter for 10 to 50 ms when first used. Every command and every task would pay that.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::agreement::{self, PrivateKey, PublicKey, UnparsedPublicKey, X25519};
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider};
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, GetRandomFailed, SecureRandom, SharedSecret,
    SupportedKxGroup,
};
use rustls::{Error, NamedGroup, PeerMisbehaved};

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    Arc::new(CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![&FromSystem],
        secure_random: &FromSystem,
        ..default_provider()
    })
});

#[derive(Debug)]
struct FromSystem;

impl SecureRandom for FromSystem {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        getrandom::fill(bytes).map_err(|_| GetRandomFailed)
    }
}

impl SupportedKxGroup for FromSystem {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        // Any 32 bytes are an X25519 key.
        let mut secret = [0; 32];
        self.fill(&mut secret)?;
        let failed = || Error::General("cannot make an X25519 key".into());
        let private = PrivateKey::from_private_key(&X25519, &secret).map_err(|_| failed())?;
        let public = private.compute_public_key().map_err(|_| failed())?;
        Ok(Box::new(Exchange { private, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

struct Exchange {
    private: PrivateKey,
    public: PublicKey,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        let invalid = PeerMisbehaved::InvalidKeyShare.into();
        let theirs = UnparsedPublicKey::new(&X25519, theirs);
        agreement::agree(&self.private, theirs, invalid, |secret| Ok(secret.into()))
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_ref()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

#[cfg(test)]
mod tests {
    use rustls::crypto::aws_lc_rs::kx_group;

    use super::*;

    #[test]
    fn it_agrees_with_the_stock_exchange_and_refuses_a_weak_key() {
        let ours = FromSystem.start().unwrap();
        assert_ne!(ours.pub_key(), FromSystem.start().unwrap().pub_key());
        let stock = kx_group::X25519.start_and_complete(ours.pub_key()).unwrap();
        let secret = ours.complete(&stock.pub_key).unwrap();
        assert_eq!(secret.secret_bytes(), stock.secret.secret_bytes());
        assert!(FromSystem.start().unwrap().complete(&[0; 32]).is_err());
    }
}
