//! Tells whether two spellings name one backend.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::config::Backend;

/// Linux gives up on a path after this many symbolic links.
const MAX_LINKS: u8 = 40;

/// One way to recognise a backend. Two backends that share any identity may be the same server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    /// A port of `localhost`, over either version of IP.
    Loopback(u16),
    Address(IpAddr, u16),
    Name(String, u16),
    Path(PathBuf),
    /// A device and an inode, which hard links and bind mounts share.
    File(u64, u64),
}

impl Backend {
    /// What identifies this backend without DNS. For a Unix socket it reads the file system.
    pub(super) fn identities(&self) -> Vec<Identity> {
        match self {
            Self::Tcp(target) => vec![match target.host().parse() {
                Ok(address) => of_address(address, target.port()),
                Err(_) => of_name(target.host(), target.port()),
            }],
            Self::Unix(path) => {
                let absolute = std::path::absolute(path).unwrap_or_else(|_| path.clone());
                let file = fs::metadata(path).ok().map(|file| Identity::File(file.dev(), file.ino()));
                let path = follow_links(PathBuf::new(), &absolute, &mut { MAX_LINKS });
                file.into_iter().chain([Identity::Path(path)]).collect()
            }
        }
    }

    /// Whether [`Backend::resolved_identities`] would ask the resolver.
    pub(super) fn needs_lookup(&self) -> bool {
        matches!(self, Self::Tcp(target) if target.host().parse::<IpAddr>().is_err())
    }

    /// [`Backend::identities`], and those of the addresses that its name has now, if it has any.
    ///
    /// This blocks for as long as the system's resolver does.
    pub(super) fn resolved_identities(&self) -> Vec<Identity> {
        let Self::Tcp(target) = self else { return self.identities() };
        self.identities_at(target.resolve().unwrap_or_default())
    }

    fn identities_at(&self, addresses: impl IntoIterator<Item = SocketAddr>) -> Vec<Identity> {
        let mut identities = self.identities();
        for address in addresses {
            // Some systems give the machine's own name an address such as 127.0.1.1.
            let own_name = self.needs_lookup() && address.ip().to_canonical().is_loopback();
            let loopback = own_name.then_some(Identity::Loopback(address.port()));
            for identity in loopback.into_iter().chain([of_address(address.ip(), address.port())]) {
                if !identities.contains(&identity) {
                    identities.push(identity);
                }
            }
        }
        identities
    }
}

/// Connecting to the unspecified address reaches the loopback address.
fn of_address(address: IpAddr, port: u16) -> Identity {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED)
        | IpAddr::V6(Ipv6Addr::LOCALHOST | Ipv6Addr::UNSPECIFIED) => Identity::Loopback(port),
        address => Identity::Address(address, port),
    }
}

/// RFC 6761, section 6.3, gives `localhost` and every name below it the loopback address.
fn of_name(name: &str, port: u16) -> Identity {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    match name.rsplit('.').next() {
        Some("localhost") => Identity::Loopback(port),
        _ => Identity::Name(name, port),
    }
}

/// Walks `path` from `reached`. Unlike `fs::canonicalize`, it also takes a path or a link whose end does not exist yet.
fn follow_links(mut reached: PathBuf, path: &Path, links_left: &mut u8) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            step => match fs::read_link(reached.join(step)) {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    reached = follow_links(reached, &target, links_left);
                }
                _ => reached.push(step),
            },
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    fn are_one(one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|text| text.parse::<Backend>().unwrap().identities());
        one.iter().any(|identity| other.contains(identity))
    }

    #[test]
    fn spellings_of_one_port_share_an_identity() {
        for text in
            ["127.0.0.1:80", "[::1]:80", "0.0.0.0:80", "[::]:80", "[::ffff:127.0.0.1]:80", "LOCALHOST.:080"]
        {
            assert!(are_one("localhost:80", text), "{text}");
        }
        assert!(
            are_one("DB.example.:80", "db.example:80") && are_one("[::ffff:192.0.2.1]:80", "192.0.2.1:80")
        );
        for text in ["localhost:81", "127.0.0.2:80", "192.0.2.1:80", "localhost.example:80", "unix:localhost"]
        {
            assert!(!are_one("localhost:80", text), "{text}");
        }
    }

    #[test]
    fn a_name_shares_an_identity_with_its_address() {
        let [name, address] = ["db.example:80", "192.0.2.1:80"].map(|text| text.parse::<Backend>().unwrap());
        assert!(name.needs_lookup() && !address.needs_lookup());
        assert!(!name.identities().contains(&address.identities()[0]));
        assert!(name.identities_at(["192.0.2.1:80".parse().unwrap()]).contains(&address.identities()[0]));
        let localhost = "localhost:80".parse::<Backend>().unwrap().resolved_identities();
        assert!(name.identities_at(["127.0.1.1:80".parse().unwrap()]).contains(&localhost[0]));
    }

    #[test]
    fn paths_to_one_socket_share_an_identity_before_and_after_it_exists() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        let backend = |path: &str| format!("unix:{}", at(path).display());
        fs::create_dir_all(at("run/deep")).unwrap();
        for (link, target) in [("deep", "run/deep"), ("alias", "run/app"), ("loop", "loop")] {
            symlink(target, at(link)).unwrap();
        }
        let check = || {
            for path in ["run/./app", "run//app", "run/deep/../app", "deep/../app", "alias", "new/../run/app"]
            {
                assert!(are_one(&backend("run/app"), &backend(path)), "{path}");
            }
            for path in ["app", "run/other", "loop"] {
                assert!(!are_one(&backend("run/app"), &backend(path)), "{path}");
            }
        };
        check();
        let _socket = UnixListener::bind(at("run/app")).unwrap();
        check();
        fs::hard_link(at("run/app"), at("hard")).unwrap();
        assert!(are_one(&backend("run/app"), &backend("hard")));
    }
}
