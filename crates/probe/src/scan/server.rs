//! One server, and how to make a connection to it.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::LazyLock;

use kemward_tls::{
    Builder, ClientConfig, ClientSide, Group, Preference, Require, ServerName, SignatureScheme, Trust,
};

use super::Options;
use super::chain::Chain;
use super::handshake::{self, Handshake, Mode};
use super::hello::{self, Reply};
use super::socket::{Failure, Socket, lacks_descriptors};

/// Each address that does not answer costs a timeout.
const ADDRESSES_TRIED: usize = 4;

/// On a system with no roots, no chain validates.
static SYSTEM_ROOTS: LazyLock<Trust> = LazyLock::new(|| Trust::system().unwrap_or_else(|_| Trust::nothing()));

pub type Client = Builder<ClientSide>;

pub struct Server<'a> {
    address: SocketAddr,
    name: ServerName<'static>,
    /// The connection that found the address, which carries the first hello.
    unused: Cell<Option<Socket>>,
    pub options: &'a Options,
    /// A question went unasked for lack of a descriptor, so the answers cannot be trusted.
    pub shortage: Cell<Option<io::Error>>,
    /// It answers only clients that offer HQRT, KEMTLS or a rare signature scheme.
    pub needs_extensions: bool,
    /// Something on the way drops a hello that holds a post-quantum share.
    pub needs_small_hello: bool,
    /// The first contact got as far as a certificate.
    pub has_worked: bool,
    /// A group with which it made a key exchange that is not quantum-safe.
    pub weak_group: Option<Group>,
}

/// A resolver that cannot open a file or a socket may say that the name is unknown.
fn or_shortage(error: io::Error) -> io::Error {
    UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).err().filter(lacks_descriptors).unwrap_or(error)
}

impl<'a> Server<'a> {
    pub fn find(host: &str, port: u16, options: &'a Options) -> io::Result<Self> {
        let (host, zone) = host.split_once('%').map_or((host, None), |(host, zone)| (host, Some(zone)));
        // glibc takes an interface's name only after a link-local address.
        let scope = zone.map(|zone| {
            let found = (format!("fe80::1%{zone}"), 0).to_socket_addrs().ok().and_then(|mut all| all.next());
            found
                .ok_or_else(|| or_shortage(io::Error::other(format!("this machine has no interface {zone}"))))
        });
        let scope = scope.transpose()?;
        let name = options.name.as_deref().unwrap_or(host).to_owned().try_into().map_err(io::Error::other)?;
        let mut failure = io::Error::other("the name has no address");
        for mut address in (host, port).to_socket_addrs().map_err(or_shortage)?.take(ADDRESSES_TRIED) {
            if let (SocketAddr::V6(address), Some(SocketAddr::V6(scope))) = (&mut address, scope) {
                address.set_scope_id(scope.scope_id());
            }
            match Socket::open(address, options.timeout) {
                Ok(socket) => {
                    return Ok(Self {
                        address,
                        name,
                        unused: Cell::new(Some(socket)),
                        options,
                        shortage: Cell::default(),
                        needs_extensions: false,
                        needs_small_hello: false,
                        has_worked: false,
                        weak_group: None,
                    });
                }
                Err(error) if lacks_descriptors(&error) => return Err(error),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn connect(&self) -> Result<Socket, Failure> {
        let socket = self.unused.take().map_or_else(|| Socket::open(self.address, self.options.timeout), Ok);
        let mut socket = socket.map_err(|error| {
            let failure = Failure::BeforeTls(format!("it cannot be reached: {error}"));
            if lacks_descriptors(&error) {
                self.shortage.set(Some(error));
            }
            failure
        })?;
        self.options.starttls.map_or(Ok(()), |protocol| protocol.negotiate(&mut socket))?;
        Ok(socket)
    }

    fn trust(&self) -> &Trust {
        self.options.trust.as_ref().unwrap_or_else(|| &SYSTEM_ROOTS)
    }

    /// Like a browser, it does not say which roots it trusts.
    pub fn client(&self, groups: impl IntoIterator<Item = Group>) -> Client {
        self.configure(Trust::nothing(), groups)
    }

    pub fn client_naming_roots(&self, groups: impl IntoIterator<Item = Group>) -> Client {
        self.configure(self.trust().clone(), groups)
    }

    fn configure(&self, trust: Trust, groups: impl IntoIterator<Item = Group>) -> Client {
        let client = ClientConfig::builder(trust)
            .require(Require::None)
            .probe(true)
            .sessions(None)
            .late_credentials(true)
            .groups(groups)
            .small_hello(self.needs_small_hello);
        match self.needs_extensions {
            true => client
                .hqrt(Preference::Prefer)
                .kemtls(Preference::Prefer)
                .signature_schemes(SignatureScheme::all().iter().copied()),
            false => client,
        }
    }

    pub fn handshake(&self, client: Client, mode: Mode) -> Result<Handshake, Failure> {
        let config = client.build().map_err(|error| Failure::Unclear(error.to_string()))?;
        handshake::run(self.connect()?, &config, self.name.clone(), self.options.credential.as_ref(), mode)
    }

    pub fn offer(&self, groups: impl IntoIterator<Item = Group>) -> Result<Handshake, Failure> {
        self.handshake(self.client(groups), Mode::Plain)
    }

    /// A server that is short of room hangs up, but not every time.
    pub fn offer_twice(&self, groups: &[Group]) -> Result<Handshake, Failure> {
        match self.offer(groups.to_vec()) {
            Err(Failure::Closed) => self.offer(groups.to_vec()),
            attempt => attempt,
        }
    }

    /// Sends a hello from [`hello`].
    pub fn ask(&self, make: impl FnOnce(&ServerName<'_>) -> Option<Vec<u8>>) -> Result<Reply, Failure> {
        let hello = make(&self.name).ok_or_else(|| Failure::BeforeTls("no hello can be made".into()))?;
        hello::exchange(self.connect()?, &hello)
    }

    pub fn chain(&self, handshake: &Handshake) -> Chain {
        Chain::new(handshake, self.trust(), &self.name)
    }
}
