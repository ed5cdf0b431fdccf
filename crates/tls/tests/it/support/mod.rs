//! Credentials and configurations that many tests share.

pub mod key_link;
pub mod modes;
pub mod pair;
pub mod reference;
pub mod wiretap;

use std::sync::LazyLock;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_tls::{
    Builder, ClientConfig, ClientSide, Credential, Error, Group, Preference, Require, ServerConfig,
    ServerKey, ServerSide, Shortfall, Trust,
};

pub use pair::{Pair, Side};

pub const NAME: &str = "db.example";
pub const CLIENT_NAME: &str = "app.example";

/// A CA with a server's and a client's credential.
pub struct Pki {
    pub authority: Authority,
    pub server: Credential,
    pub client: Credential,
}

pub static P256: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::P256, KeyAlgorithm::P256));
pub static ML_DSA: LazyLock<Pki> =
    LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_65, KeyAlgorithm::ML_DSA_65));
/// ML-DSA leaves and intermediate under an ECDSA root.
pub static MIXED: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_65, KeyAlgorithm::P256));

/// ML-KEM-768 leaves under ML-DSA-65, and under P-256 for tests that run many handshakes.
pub static KEM: LazyLock<Pki> =
    LazyLock::new(|| Pki::with_leaves(KeyAlgorithm::ML_DSA_65, KeyAlgorithm::ML_KEM_768));
pub static QUICK_KEM: LazyLock<Pki> =
    LazyLock::new(|| Pki::with_leaves(KeyAlgorithm::P256, KeyAlgorithm::ML_KEM_512));

impl Pki {
    pub fn with_leaves(issuers: KeyAlgorithm, leaves: KeyAlgorithm) -> Self {
        let authority = Authority::generate(&Options::new(issuers)).unwrap();
        let [server, client] = [Leaf::server([NAME]), Leaf::client([CLIENT_NAME])]
            .map(|leaf| authority.issue(&leaf.algorithm(leaves)).unwrap());
        Self { authority, server, client }
    }

    pub fn kem_client(&self) -> Builder<ClientSide> {
        self.client().kemtls(Preference::Prefer)
    }

    /// It has the server's chain beforehand.
    pub fn pdk_client(&self) -> Builder<ClientSide> {
        self.client().server_key(ServerKey::Chain(self.server.chain().to_vec()))
    }

    pub fn new(algorithm: KeyAlgorithm, root: KeyAlgorithm) -> Self {
        let authority = Authority::generate(&Options::new(algorithm).root_algorithm(root)).unwrap();
        let server = authority.issue(&Leaf::server([NAME])).unwrap();
        let client = authority.issue(&Leaf::client([CLIENT_NAME])).unwrap();
        Self { authority, server, client }
    }

    pub fn trust(&self) -> Trust {
        self.authority.trust()
    }

    pub fn client(&self) -> Builder<ClientSide> {
        ClientConfig::builder(self.trust())
    }

    pub fn classical_client(&self) -> Builder<ClientSide> {
        self.client().groups([Group::X25519]).require(Require::None)
    }

    pub fn mutual_client(&self) -> Builder<ClientSide> {
        self.client().credential(self.client.clone())
    }

    pub fn server(&self) -> Builder<ServerSide> {
        ServerConfig::builder().credential(self.server.clone())
    }

    pub fn mutual_server(&self) -> Builder<ServerSide> {
        self.server().client_trust(self.trust())
    }
}

/// Lets a test pass a builder where a configuration is wanted.
pub trait Built<Config> {
    fn built(self) -> Config;
}

macro_rules! built {
    ($($side:ty => $config:ty),+) => {$(
        impl Built<$config> for Builder<$side> {
            fn built(self) -> $config {
                self.build().unwrap()
            }
        }

        impl Built<$config> for &$config {
            fn built(self) -> $config {
                self.clone()
            }
        }
    )+};
}

built!(ClientSide => ClientConfig, ServerSide => ServerConfig);

#[track_caller]
pub fn shortfall(side: &Side) -> Shortfall {
    match &side.error {
        Some(Error::Refused(refusal)) => refusal.cause,
        other => panic!("not refused: {other:?}"),
    }
}
