//! The caller's memory, as Rust sees it. Each function here relies on the crate's contract.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use crate::status::{Failure, KemwardStatus, Result, invalid};

/// The caller's memory for a result. Wiping a secret from it is up to the caller.
#[repr(C)]
pub struct KemwardOutput {
    /// Where to write.
    pub data: *mut u8,
    /// How many bytes fit.
    pub capacity: usize,
    /// Set to how many bytes the result has.
    pub len: usize,
}

impl KemwardOutput {
    pub fn room(&self) -> usize {
        if self.data.is_null() { 0 } else { self.capacity }
    }

    pub unsafe fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.len = bytes.len();
        if bytes.len() > self.room() {
            return Err(KemwardStatus::TooSmall.because(format!("an output needs {} bytes", bytes.len())));
        }
        if !bytes.is_empty() {
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.data, bytes.len()) };
        }
        Ok(())
    }

    /// Writes as much of `message` as fits before a zero byte.
    pub unsafe fn put_message(&mut self, message: &str) {
        let Some(room) = self.room().checked_sub(1) else { return };
        let message = &message[..message.floor_char_boundary(room)];
        if unsafe { self.put(message.as_bytes()) }.is_ok() {
            unsafe { self.data.add(message.len()).write(0) };
        }
    }
}

/// Runs the body of an exported function.
///
/// # Safety
///
/// `error` describes memory that may be written.
pub unsafe fn guard(error: Option<&mut KemwardOutput>, body: impl FnOnce() -> Result<()>) -> KemwardStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Err(KemwardStatus::Internal.because("a fault in Kemward stopped the call")));
    let Err(Failure(status, message)) = outcome else { return KemwardStatus::Ok };
    if let Some(error) = error {
        unsafe { error.put_message(&message) };
    }
    status
}

pub fn non_null<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| invalid("a pointer that is needed is null"))
}

pub unsafe fn put(output: Option<&mut KemwardOutput>, bytes: &[u8]) -> Result<()> {
    unsafe { non_null(output)?.put(bytes) }
}

/// Hands `value` to the caller, who frees it.
pub unsafe fn put_handle<T>(handle: *mut *mut T, value: T) -> Result<()> {
    let handle = non_null(ptr::NonNull::new(handle))?;
    // Written without being read, since callers pass memory that holds nothing yet.
    unsafe { handle.write(Box::into_raw(Box::new(value))) };
    Ok(())
}

fn check(data: *const u8, len: usize) -> Result<()> {
    match data.is_null() || isize::try_from(len).is_err() {
        true => Err(invalid(format!("{len} bytes cannot be at that address"))),
        false => Ok(()),
    }
}

pub unsafe fn bytes<'a>(data: *const u8, len: usize) -> Result<&'a [u8]> {
    if len == 0 {
        return Ok(&[]);
    }
    check(data, len).map(|()| unsafe { slice::from_raw_parts(data, len) })
}

pub unsafe fn bytes_mut<'a>(data: *mut u8, len: usize) -> Result<&'a mut [u8]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check(data, len).map(|()| unsafe { slice::from_raw_parts_mut(data, len) })
}

pub unsafe fn text<'a>(text: *const c_char) -> Result<&'a str> {
    non_null((!text.is_null()).then_some(()))?;
    utf8(unsafe { CStr::from_ptr(text) }.to_bytes())
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| invalid("a string is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_its_message_is_cut_to_fit() {
        let mut message = [b'x'; 9];
        let mut error = KemwardOutput { data: message.as_mut_ptr(), capacity: 8, len: 0 };
        assert_eq!(unsafe { guard(Some(&mut error), || panic!("a secret")) }, KemwardStatus::Internal);
        assert_eq!((&message, error.len), (b"a fault\0x", 7));
    }
}
