//! nginx as a backend.

use std::process::Command;

use kemward_testkit::{Process, Valkey, eventually};

use super::Scene;

const GUIDE: &str = include_str!("../../../../../docs/guide/nginx.md");

/// The `server` block of the guide. With `is_recent`, it has the lines that the guide adds for a recent nginx.
pub fn site_of_the_guide(port: u16, application_port: u16, is_recent: bool) -> String {
    let blocks = GUIDE.split("```nginx\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let [site, in_server, in_location] = Vec::from_iter(blocks)[..] else { panic!("the guide has changed") };
    let site = match is_recent {
        true => site.replace("location / {", &format!("{in_server}location / {{\n{in_location}")),
        false => site.into(),
    };
    let site = site.replace(":8081 ", &format!(":{port} "));
    site.replace(":8080;", &format!(":{application_port};"))
}

impl Scene {
    /// An `http` block that keeps its files in this scene.
    pub fn nginx_http(&self, servers: &str) -> String {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {};", self.path("").display()))
            .concat();
        format!("http {{ access_log off; {temporary} {servers} }}")
    }

    /// Starts `program` with these blocks.
    pub fn nginx(&self, program: Command, blocks: &str) -> Process {
        let (file, folder) = (self.fresh_name("nginx"), self.path(""));
        self.write(
            &file,
            format!("{blocks} user root; daemon off; master_process off; pid pid; events {{}}"),
        );
        Process::spawn(&mut self.command(program, &format!("-e stderr -p {} -c {file}", folder.display())))
    }
}

/// Has `start` run a server on a free port, and waits until it listens.
pub fn on_a_port(start: impl FnOnce(u16) -> Process) -> (u16, Process) {
    let (port, _reserved) = Valkey::reserve_port();
    let server = start(port);
    let is_up = eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok()).is_some();
    assert!(is_up, "{}", server.stderr());
    (port, server)
}
