//! The system calls for which there is no safe wrapper: namespaces, TUN devices and a child's end.

use std::ffi::c_char;
use std::fs::{self, File};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem};

use libc::ifreq;
use rustix::process::{Signal, set_parent_process_death_signal};

pub const MTU: usize = 1500;
const DEVICE: &str = "lab0";
/// Packets that wait for the link's thread. The link's own queue is what drops them.
const QUEUE_LEN: i32 = 20_000;

fn succeeded(status: i32) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// `request` must be one that takes an `ifreq`, as all in this module are.
fn configure(
    through: &impl AsRawFd,
    device: &str,
    request: libc::c_ulong,
    fill: impl FnOnce(&mut ifreq),
) -> io::Result<()> {
    // SAFETY: an `ifreq` is plain data, for which zeros are valid.
    let mut settings: ifreq = unsafe { mem::zeroed() };
    settings.ifr_name.iter_mut().zip(device.bytes()).for_each(|(slot, byte)| *slot = byte as c_char);
    fill(&mut settings);
    // SAFETY: the descriptor is open, and the kernel touches only the `ifreq`.
    succeeded(unsafe { libc::ioctl(through.as_raw_fd(), request as _, &raw mut settings) })
}

fn address(ip: Ipv4Addr) -> impl FnOnce(&mut ifreq) {
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&ip.octets().map(|byte| byte as c_char));
    move |settings| settings.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data }
}

fn flags(flags: i32) -> impl FnOnce(&mut ifreq) {
    move |settings| settings.ifr_ifru.ifru_flags = flags as _
}

/// Moves this thread into a new network namespace, whose only way out is the device that is returned.
pub fn isolate(own: Ipv4Addr, peer: Ipv4Addr) -> io::Result<File> {
    // SAFETY: this changes only which network the thread's new sockets are in.
    succeeded(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let device =
        File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
    configure(&device, DEVICE, libc::TUNSETIFF as _, flags(libc::IFF_TUN | libc::IFF_NO_PI))?;
    // What TCP learns from one sample must not help the next.
    fs::write("/proc/sys/net/ipv4/tcp_no_metrics_save", "1")?;
    // These optional settings stop stray IPv6 packets, and give a load test enough ports.
    let _ = fs::write(format!("/proc/sys/net/ipv6/conf/{DEVICE}/disable_ipv6"), "1");
    let _ = fs::write("/proc/sys/net/ipv4/tcp_max_tw_buckets", "4096");
    // CUBIC is used where it is allowed, and otherwise Reno, which every kernel has. BBR would pace a first flight.
    let choose = |name| fs::write("/proc/sys/net/ipv4/tcp_congestion_control", name);
    choose("cubic").or_else(|_| choose("reno"))?;

    let control = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    configure(&control, DEVICE, libc::SIOCSIFADDR, address(own))?;
    configure(&control, DEVICE, libc::SIOCSIFDSTADDR, address(peer))?;
    configure(&control, DEVICE, libc::SIOCSIFMTU, |settings| settings.ifr_ifru.ifru_mtu = MTU as _)?;
    configure(&control, DEVICE, libc::SIOCSIFTXQLEN, |settings| settings.ifr_ifru.ifru_metric = QUEUE_LEN)?;
    for name in ["lo", DEVICE] {
        configure(&control, name, libc::SIOCSIFFLAGS, flags(libc::IFF_UP | libc::IFF_RUNNING))?;
    }
    Ok(device)
}

/// Has the kernel kill the child when the thread that starts it ends.
pub fn end_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}
