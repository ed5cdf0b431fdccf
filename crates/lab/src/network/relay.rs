//! A relay on loopback that delays bytes. It has no packets, so it has no loss, rate or congestion window.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const IDLE_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const CHUNKS_HELD: usize = 256;

/// It uses threads, since Tokio's timers are a millisecond coarse.
pub fn start(server: SocketAddr, delay: Duration, is_stopped: Arc<AtomicBool>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::Builder::new().name("lab-relay".into()).spawn(move || {
        while !is_stopped.load(Ordering::Relaxed) {
            if poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&IDLE_CHECK)) == Ok(1) {
                // A client that is dropped here fails its sample, which says so.
                let _ = listener.accept().and_then(|(near, _)| {
                    let ends = [Arc::new(near), Arc::new(TcpStream::connect(server)?)];
                    (0..2).try_for_each(|from| carry(ends[from].clone(), ends[1 - from].clone(), delay))
                });
            }
        }
    })?;
    Ok(address)
}

fn carry(from: Arc<TcpStream>, to: Arc<TcpStream>, delay: Duration) -> io::Result<()> {
    let (sender, chunks) = mpsc::sync_channel::<(Instant, Vec<u8>)>(CHUNKS_HELD);
    to.set_nodelay(true)?;
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            if sender.send((Instant::now() + delay, buffer[..length].into())).is_err() {
                return;
            }
        }
    })?;
    thread::Builder::new().spawn(move || {
        let _ = chunks.iter().try_for_each(|(due, chunk)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            (&*to).write_all(&chunk)
        });
        let _ = to.shutdown(Shutdown::Write);
    })?;
    Ok(())
}
