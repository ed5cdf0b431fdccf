//! A connection's options, and the configurations that they make.

use std::str::FromStr;
use std::sync::Arc;

use kemward_crypto::KeyAlgorithm;
use kemward_tls::ticket::{Session, SessionStore};
use kemward_tls::{
    Builder, CipherSuite, ClientConfig, Credential, Group, Incompatible, OcspResponse, Preference, Profile,
    Require, Secret, ServerConfig, ServerName, SignatureScheme,
};

use crate::context::{Shared, TICKET_LIFETIME};
use crate::memory::utf8;
use crate::status::{Result, invalid};
use crate::tickets::{ConnectionTickets, SessionId, SessionIdSealer};

#[derive(Default)]
pub struct Settings {
    pub server_name: Option<ServerName<'static>>,
    /// The caller chooses credentials, judges chains and keeps sessions.
    pub asks: bool,
    /// The caller chooses when, and on which thread, a private key is used.
    pub defers_keys: bool,
    pub early_data: Option<Secret>,
    pub credentials: Vec<Credential>,
    pub tickets: Arc<ConnectionTickets>,
    /// Why a hello is turned away, if the caller has said.
    pub refusal: Option<Incompatible>,
    groups: Option<Vec<Group>>,
    suites: Option<Vec<CipherSuite>>,
    schemes: Option<Vec<SignatureScheme>>,
    alpn: Vec<Vec<u8>>,
    require: Option<Require>,
    hqrt: Option<Preference>,
    hqrt_kems: Option<Vec<Group>>,
    kemtls: Option<Preference>,
    client_certificate: Option<Preference>,
    allowed: Vec<String>,
    profile: Option<Profile>,
    max_early_data: u32,
    max_fragment_len: Option<usize>,
    requests_ocsp: bool,
    ocsp_responses: Vec<OcspResponse>,
    session_id: SessionId,
    resumable_id: Vec<u8>,
}

fn names<T: FromStr<Err = kemward_crypto::Error>>(list: &[u8]) -> Result<Option<Vec<T>>> {
    let names = utf8(list)?.split(',').filter(|name| !name.is_empty());
    Ok(Some(names.map(str::parse).collect::<std::result::Result<_, _>>()?))
}

/// Names that each follow their length, as in RFC 7301.
fn protocols(mut list: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    while let Some(&len) = list.split_off_first() {
        let name = list.split_off(..usize::from(len));
        names.push(name.ok_or_else(|| invalid("the list of ALPN protocols is cut short"))?.to_vec());
    }
    Ok(names)
}

fn with<B, T>(builder: B, value: Option<T>, set: fn(B, T) -> B) -> B {
    value.into_iter().fold(builder, set)
}

/// Fails for the first of the `options` that is set.
fn refuse_any<const N: usize>(place: &str, options: [(&str, bool); N]) -> Result<()> {
    let found = options.into_iter().find(|(_, is_set)| *is_set);
    found.map_or(Ok(()), |(option, _)| Err(invalid(format!("{option} would have no effect {place}"))))
}

impl Settings {
    pub fn set(&mut self, option: &str, value: &[u8]) -> Result<()> {
        match option {
            "server_name" => self.server_name = Some(utf8(value)?.to_owned().try_into().map_err(invalid)?),
            "ask" => self.asks = utf8(value)?.parse().map_err(invalid)?,
            "groups" => self.groups = names(value)?,
            "cipher_suites" => self.suites = names(value)?,
            "signature_schemes" => self.schemes = names(value)?,
            "alpn" => self.alpn = protocols(value)?,
            "require" => self.require = Some(utf8(value)?.parse()?),
            "hqrt" => self.hqrt = Some(utf8(value)?.parse()?),
            "hqrt_kems" => self.hqrt_kems = names(value)?,
            "kemtls" => self.kemtls = Some(utf8(value)?.parse()?),
            "client_certificate" => self.client_certificate = Some(utf8(value)?.parse()?),
            "allow" => self.allowed.push(utf8(value)?.into()),
            "profile" if value == b"cnsa2" => self.profile = Some(Profile::Cnsa2),
            "profile" => return Err(invalid("the only profile is cnsa2")),
            "early_data" => self.early_data = Some(Secret::new(value)),
            "max_early_data" => self.max_early_data = utf8(value)?.parse().map_err(invalid)?,
            "max_fragment_len" => self.max_fragment_len = Some(utf8(value)?.parse().map_err(invalid)?),
            "defer_keys" => self.defers_keys = utf8(value)?.parse().map_err(invalid)?,
            "request_ocsp" => self.requests_ocsp = utf8(value)?.parse().map_err(invalid)?,
            "ocsp_response" => self.ocsp_responses.push(OcspResponse::from_der(value).ok_or_else(|| {
                invalid("the OCSP response is not a successful one in DER, or is too long to staple")
            })?),
            "ticket" => self.tickets.put(Session::from_bytes(value).map_err(invalid)?),
            "session_id" => {
                self.session_id = value.try_into().map_err(|_| invalid("a session ID has 32 bytes"))?
            }
            "resumable_id" => self.resumable_id = value.to_vec(),
            "refusal" => {
                self.refusal = Some(match value {
                    b"server_name" => Incompatible::ServerName,
                    b"alpn" => Incompatible::Alpn,
                    _ => return Err(invalid("a refusal is for the server_name or for alpn")),
                })
            }
            other => return Err(invalid(format!("a connection has no option {other:?}"))),
        }
        Ok(())
    }

    /// The groups that the handshake may use, each by its main name.
    pub fn group_names(&self) -> String {
        let groups = self.groups.as_deref().unwrap_or(Group::defaults());
        groups.iter().map(|group| group.name()).collect::<Vec<_>>().join(",")
    }

    /// The signature schemes that the handshake may use, each by its main name.
    pub fn scheme_names(&self) -> String {
        let schemes = self.schemes.as_deref().unwrap_or(SignatureScheme::all());
        schemes.iter().map(|scheme| scheme.name()).collect::<Vec<_>>().join(",")
    }

    /// Whether `signature_schemes` leave this side a way to use its own `key`. They say nothing of KEMs.
    pub fn allows_own(&self, key: KeyAlgorithm) -> bool {
        let is_listed = |listed: &Vec<_>| {
            key.schemes().any(|scheme| scheme.signs_handshakes() && listed.contains(&scheme))
        };
        key.is_kem() || self.schemes.as_ref().is_none_or(is_listed)
    }

    fn apply<Side>(&self, builder: Builder<Side>) -> Builder<Side> {
        let builder = self.credentials.iter().cloned().fold(builder, Builder::credential);
        let builder = with(builder, self.groups.clone(), Builder::groups);
        let builder = with(builder, self.suites.clone(), Builder::cipher_suites);
        let builder = with(builder, self.schemes.clone(), Builder::signature_schemes);
        let own_schemes = self.schemes.clone().filter(|_| self.asks);
        let builder = with(builder, own_schemes, Builder::own_signature_schemes);
        let builder = with(builder, self.hqrt_kems.clone(), Builder::hqrt_kems);
        let builder = with(builder, self.profile, Builder::profile);
        let builder = with(builder, self.max_fragment_len, Builder::max_fragment_len);
        let builder = with(builder, self.require, Builder::require);
        let builder = with(builder, self.hqrt, Builder::hqrt);
        with(builder, self.kemtls, Builder::kemtls).alpn(self.alpn.clone())
    }

    /// Fails if a check was set that nothing would apply.
    pub fn check_asking(&self, context: &Shared) -> Result<()> {
        match self.asks {
            true => refuse_any(
                "under ask, where the caller validates chains",
                [("a CRL", !context.crls.is_empty()), ("a profile", self.profile.is_some())],
            ),
            false => refuse_any("without ask", [("request_ocsp", self.requests_ocsp)]),
        }
    }

    pub fn client(&self, context: &Shared) -> Result<ClientConfig> {
        self.check_asking(context)?;
        let for_servers = [
            ("allow", !self.allowed.is_empty()),
            ("max_early_data", self.max_early_data > 0),
            ("ocsp_response", !self.ocsp_responses.is_empty()),
        ];
        refuse_any("at a client", for_servers)?;
        let sessions: Arc<dyn SessionStore> =
            if self.asks { self.tickets.clone() } else { context.sessions.clone() };
        let builder = self.apply(ClientConfig::builder(context.trust.clone()));
        let builder = builder.sessions(Some(sessions)).late_credentials(self.asks);
        let config = builder.request_ocsp(self.requests_ocsp).build()?;
        if self.early_data.is_some() {
            config.check_early_data()?;
        }
        Ok(config)
    }

    pub fn server(&self, context: &Shared) -> Result<ServerConfig> {
        self.check_asking(context)?;
        refuse_any(
            "at a server",
            [("early_data", self.early_data.is_some()), ("request_ocsp", self.requests_ocsp)],
        )?;
        let resumable = self.asks.then(|| self.resumable_id.clone());
        let sealer = SessionIdSealer { keys: context.ticket_keys.clone(), id: self.session_id, resumable };
        let builder = self
            .apply(ServerConfig::builder())
            .ticket_lifetime(TICKET_LIFETIME)
            .ticket_keys(Arc::new(sealer))
            .early_data(self.max_early_data)
            .early_data_store(context.early_data.clone());
        let builder = self.allowed.iter().fold(builder, Builder::allow);
        let builder = self.ocsp_responses.iter().cloned().fold(builder, Builder::ocsp_response);
        let builder = match self.client_certificate {
            None | Some(Preference::Off) => builder,
            Some(wish) => {
                builder.client_trust(context.trust.clone()).admit_anonymous(wish == Preference::Prefer)
            }
        };
        Ok(builder.build()?)
    }
}
