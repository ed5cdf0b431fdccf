//! CPU clocks. They count user and kernel time, and stand still while something else has the core.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::Result;

/// Adds up this thread's CPU time over the calls that it is given.
#[derive(Default)]
pub struct Stopwatch(Duration);

impl Stopwatch {
    pub fn time<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
        let result = work();
        self.0 += Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - start);
        result
    }

    pub fn total(&self) -> Duration {
        self.0
    }
}

/// The CPU time so far of all threads of the process `id`, including those that have ended.
pub fn of_process(id: u32) -> Result<Duration> {
    Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(id.try_into()?))?.now()?.into())
}

/// The CPU time of the child processes that have ended and been waited for.
pub fn of_children() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().try_into()?))
}
