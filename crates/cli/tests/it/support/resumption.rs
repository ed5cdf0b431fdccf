//! Help with tickets and early data.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use kemward_testkit::{Process, eventually};
use serde_json::Value;

use super::backend::Backend;
use super::chains::Chain;
use super::{MESSAGE, Scene};

pub const REQUEST: &str = "an early request\n";

/// A backend that echoes, and keeps all that it gets.
pub struct Recorder {
    pub backend: Backend,
    seen: Arc<Mutex<Vec<u8>>>,
}

impl Recorder {
    pub fn new() -> Self {
        let seen = Arc::<Mutex<Vec<u8>>>::default();
        let kept = seen.clone();
        let backend = Backend::new(move |mut stream| {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                kept.lock().unwrap().extend(&buffer[..length]);
                let _ = stream.write_all(&buffer[..length]);
            }
            let _ = stream.shutdown(Shutdown::Write);
        });
        Self { backend, seen }
    }

    pub fn requests(&self) -> usize {
        String::from_utf8_lossy(&self.seen.lock().unwrap()).matches(REQUEST).count()
    }
}

impl Scene {
    /// Checks that `connect --early-data` gets [`REQUEST`] and [`MESSAGE`] back, once each and in order.
    /// Returns its report and its messages.
    #[track_caller]
    pub fn echo_early(&self, to: SocketAddr, arguments: &str) -> (Value, String) {
        self.write("request", REQUEST);
        let (client, report) = self.connect(to, &format!("--early-data request {arguments}"));
        assert!(client.status.success() && client.stdout == format!("{REQUEST}{MESSAGE}"), "{client:#?}");
        (report, client.stderr)
    }

    /// The hello and early data that `connect --session session` sends. No server has seen them.
    pub fn first_flight(&self, chain: &Chain) -> Vec<u8> {
        self.write("request", REQUEST);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (to, trust) = (listener.local_addr().unwrap(), chain.trust());
        let _killed_at_the_end = Process::spawn(
            &mut self.kemward(&format!("connect {to} {trust} --session session --early-data request")),
        );
        let (mut stream, _) = eventually(|| listener.accept().ok()).unwrap();
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(kemward_testkit::PATIENCE)).unwrap();
        // ClientHello, ChangeCipherSpec and the data.
        [(); 3].map(|()| read_record(&mut stream)).concat()
    }
}

pub fn read_record(stream: &mut impl Read) -> Vec<u8> {
    let mut record = vec![0; 5];
    stream.read_exact(&mut record).unwrap();
    record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
    stream.read_exact(&mut record[5..]).unwrap();
    record
}
