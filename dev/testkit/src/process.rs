//! Child processes that cannot hang a test or outlive it.

use std::fs;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::eventually;

/// Runs `command` to its end with `input` on its standard input.
#[track_caller]
pub fn run(command: &mut Command, input: &[u8]) -> Finished {
    let mut process = Process::spawn(command);
    let mut stdin = process.child.stdin.take().expect("standard input is piped");
    let input = input.to_vec();
    // A child may exit without reading its input, which is for the test to judge.
    thread::spawn(move || stdin.write_all(&input));
    process.finish()
}

/// Runs `command`, panics unless it succeeds, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let finished = run(command, b"");
    assert!(finished.status.success(), "{command:?} failed: {finished:#?}");
    finished.stdout
}

/// What a process left behind. Bytes that are not UTF-8 are replaced.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// A running child, killed when this is dropped. Every wait panics after [`PATIENCE`](crate::PATIENCE).
pub struct Process {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command` with its three standard streams piped.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_reading(command, Stdio::piped())
    }

    /// Like [`Self::spawn`], with `input` as standard input.
    #[track_caller]
    pub fn spawn_reading(command: &mut Command, input: impl Into<Stdio>) -> Self {
        let spawned = command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = Capture::start(child.stdout.take().expect("standard output is piped"));
        let stderr = Capture::start(child.stderr.take().expect("standard error is piped"));
        Self { command: format!("{command:?}"), child, stdout, stderr }
    }

    /// The process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Writes to standard input.
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let written = self.child.stdin.as_mut().expect("standard input is open").write_all(bytes.as_ref());
        written
            .unwrap_or_else(|error| panic!("cannot write to {}: {error}\n{}", self.command, self.output()));
    }

    /// Waits for a whole line that contains `text`, on either output, and returns the first one.
    #[track_caller]
    pub fn wait_for_line(&self, text: &str) -> String {
        let found = eventually(|| {
            // Checked first, so that the last lines of a process are not missed.
            let ended = self.outputs_ended();
            let line = self.stdout.find_line(text).or_else(|| self.stderr.find_line(text));
            (line.is_some() || ended).then_some(line)
        });
        match found.flatten() {
            Some(line) => line,
            None => panic!("no line with {text:?} from {}\n{}", self.command, self.output()),
        }
    }

    /// Waits for a line in which a socket address follows `prefix`, and returns that address.
    #[track_caller]
    pub fn wait_for_address(&self, prefix: &str) -> SocketAddr {
        let line = self.wait_for_line(prefix);
        let word = line.split_once(prefix).and_then(|(_, rest)| rest.split_whitespace().next());
        let address = word.and_then(|word| word.trim_end_matches([',', ';', '.']).parse().ok());
        address.unwrap_or_else(|| panic!("no address after {prefix:?} in {line:?}"))
    }

    /// The most memory that the process has held so far, in KiB. Needs Linux.
    pub fn peak_memory_kib(&self) -> Option<u64> {
        Self::peak_memory_kib_of(self.id())
    }

    /// [`Self::peak_memory_kib`] for a child that was started in another way.
    pub fn peak_memory_kib_of(id: u32) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let status =
            eventually(|| self.child.try_wait().expect("the child is ours").filter(|_| self.outputs_ended()));
        let Some(status) = status else { panic!("{} did not end\n{}", self.command, self.output()) };
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    fn outputs_ended(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    fn output(&self) -> String {
        format!("--- standard output\n{}\n--- standard error\n{}", self.stdout(), self.stderr())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- standard error of {}\n{}", self.command, self.stderr());
        }
    }
}

/// Drains a pipe in the background, so that the child never blocks on it.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().expect("no holder panics").extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().expect("no holder panics")).into_owned()
    }

    fn find_line(&self, text: &str) -> Option<String> {
        let all = self.text();
        let line = all.split_inclusive('\n').find(|line| line.ends_with('\n') && line.contains(text))?;
        Some(line.trim_end().to_owned())
    }
}
