//! A real PostgreSQL server, which lets the user `app` in by SCRAM.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use kemward_testkit::{Process, Valkey, eventually, succeed};

use super::Scene;
use super::chains::Chain;

pub const PASSWORD: &str = "a-password";

/// It has TLS on as well, as most installations do.
pub struct Database {
    server: Process,
    pub address: SocketAddr,
}

impl Database {
    /// `release` finds a program of the release to run.
    pub fn start(
        scene: &Scene,
        release: fn(&str) -> Option<Command>,
        chain: &Chain,
        settings: &str,
    ) -> Option<Self> {
        let is_root = fs::metadata(scene.path("")).unwrap().uid() == 0;
        let command = |program: &str, arguments: &str| {
            let mut program = release(program)?;
            // PostgreSQL refuses to run as root, and another user could not read root's peers.
            if is_root {
                let mut unshare = Command::new("unshare");
                unshare.args(["--map-user=65534", "--map-group=65534"]).arg(program.get_program());
                program = unshare;
            }
            Some(scene.command(program, arguments))
        };
        let (data, (port, _reserved)) = (scene.fresh_name("data"), Valkey::reserve_port());
        scene.write("password", PASSWORD);
        let init = format!("--no-sync --no-locale --auth scram-sha-256 -U app --pwfile password {data}");
        succeed(&mut command("initdb", &init)?);
        let Chain { certificates, key, .. } = chain;
        let arguments = format!(
            "-D {data} -h 127.0.0.1 -p {port} -c unix_socket_directories= -l -c ssl_cert_file=../{certificates} \
             -c ssl_key_file=../{key} -c shared_buffers=1MB -c dynamic_shared_memory_type=mmap -c fsync=off {settings}"
        );
        let server = Process::spawn(&mut command("postgres", &arguments)?);
        server.wait_for_line("ready to accept connections");
        Some(Self { server, address: ([127, 0, 0, 1], port).into() })
    }

    /// Waits until the server has logged `text`.
    #[track_caller]
    pub fn wait_for_line(&self, text: &str) {
        self.server.wait_for_line(text);
    }
}

/// Lets the server end the processes that it has started.
impl Drop for Database {
    fn drop(&mut self) {
        let id = self.server.id();
        interrupt(&self.server);
        let has_ended =
            || fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |stat| stat.contains(") Z"));
        eventually(|| has_ended().then_some(()));
    }
}

/// Does what Ctrl-C does.
pub fn interrupt(process: &Process) {
    let _ = Command::new("sh").args(["-c", &format!("kill -INT {}", process.id())]).status();
}
