//! TLS connections. The caller moves the bytes.

mod state;

use std::ffi::c_char;

use state::{KemwardConnection, Verdict};

use crate::context::{KemwardContext, KemwardCredential};
use crate::memory::{KemwardOutput, bytes, bytes_mut, guard, non_null, put_handle, text};
use crate::status::KemwardStatus;

/// What `kemward_connection_receive` found.
#[repr(C)]
pub enum KemwardEvent {
    /// The rest of the input is less than a record.
    NeedInput = 0,
    /// Part of the input now holds data from the peer.
    Data = 1,
    /// The handshake is complete and passed policy.
    Established = 2,
    /// The peer will send no more.
    Closed = 3,
    /// Under `ask`: a ClientHello, or a server's request for a certificate, waits for an answer.
    Offer = 4,
    /// Under `ask`: the peer's chain waits for an answer.
    Chain = 5,
    /// Under `max_early_data`: as `Data`, but sent as 0-RTT data. It must be safe to act on twice.
    EarlyData = 6,
    /// Under `defer_keys`: the handshake needs this side's private key, which `kemward_connection_accept` then uses.
    Key = 7,
}

/// The result of `kemward_connection_receive`.
#[repr(C)]
pub struct KemwardReceived {
    /// How much of the input was used.
    pub consumed: usize,
    /// Where in the input the peer's data starts.
    pub data_offset: usize,
    /// How long that data is.
    pub data_len: usize,
    /// What was found.
    pub event: KemwardEvent,
}

/// Makes a connection, to be given its options and then started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_new(
    context: Option<&KemwardContext>,
    connection: *mut *mut KemwardConnection,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || put_handle(connection, KemwardConnection::new(non_null(context)?.current().clone())))
    }
}

/// Wipes and frees a connection.
#[unsafe(no_mangle)]
pub extern "C" fn kemward_connection_free(connection: Option<Box<KemwardConnection>>) {
    drop(connection);
}

/// Sets an option. docs/guide/c.md lists them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_set(
    connection: Option<&mut KemwardConnection>,
    option: *const c_char,
    value: *const u8,
    value_len: usize,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.set(text(option)?, bytes(value, value_len)?)) }
}

/// Adds a credential to present.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_add_credential(
    connection: Option<&mut KemwardConnection>,
    credential: Option<&KemwardCredential>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            non_null(connection)?.settings.credentials.push(non_null(credential)?.0.clone());
            Ok(())
        })
    }
}

/// Starts as a client, which puts its hello in the output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_connect(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.connect()) }
}

/// Starts as a server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_listen(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.listen()) }
}

/// Reads records up to the next event, decrypting in place. Call it again with the rest of the input, even if that is
/// empty, until it needs more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_receive(
    connection: Option<&mut KemwardConnection>,
    input: *mut u8,
    input_len: usize,
    received: Option<&mut KemwardReceived>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let received = non_null(received)?;
            *received = non_null(connection)?.receive(bytes_mut(input, input_len)?)?;
            Ok(())
        })
    }
}

/// Answers an offer with the options and credentials that are now set, or says that the caller has validated a chain,
/// the name in it included, or uses the private key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_accept(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.answer(Verdict::Accept)) }
}

/// Turns a client, a chain or a key's use away, or answers a request for a certificate with none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_reject(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.answer(Verdict::Reject)) }
}

/// Encrypts data into the connection's output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_send(
    connection: Option<&mut KemwardConnection>,
    data: *const u8,
    data_len: usize,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (engine, output) = non_null(connection)?.engine()?;
            Ok(engine.send(bytes(data, data_len)?, output)?)
        })
    }
}

/// As `kemward_connection_send`, and then takes all of the output into `wire`. If that does not fit, it takes none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_seal(
    connection: Option<&mut KemwardConnection>,
    data: *const u8,
    data_len: usize,
    wire: *mut u8,
    wire_capacity: usize,
    wire_len: Option<&mut usize>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let ((engine, output), wire_len) = (non_null(connection)?.engine()?, non_null(wire_len)?);
            let wire = bytes_mut(wire, wire_capacity)?;
            *wire_len = 0;
            engine.send(bytes(data, data_len)?, output)?;
            if let Some(room) = wire.get_mut(..output.len()) {
                room.copy_from_slice(output);
                *wire_len = output.len();
                output.clear();
            }
            Ok(())
        })
    }
}

/// Fills `secret` with keying material that both sides can derive (RFC 8446, section 7.5), once the handshake is
/// complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_export(
    connection: Option<&mut KemwardConnection>,
    label: *const u8,
    label_len: usize,
    context: *const u8,
    context_len: usize,
    secret: *mut u8,
    secret_len: usize,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (engine, _) = non_null(connection)?.engine()?;
            let (label, context) = (bytes(label, label_len)?, bytes(context, context_len)?);
            Ok(engine.export(label, context, bytes_mut(secret, secret_len)?)?)
        })
    }
}

/// Changes this side's key, and asks the peer to change its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_update_keys(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (engine, output) = non_null(connection)?.engine()?;
            Ok(engine.update_keys(output)?)
        })
    }
}

/// Tells the peer that no more data comes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_close(
    connection: Option<&mut KemwardConnection>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.engine().map(|(engine, output)| engine.close(output))) }
}

/// Takes as much as fits of what must be sent to the peer. Any other call may add to that, even one that fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_output(
    connection: Option<&mut KemwardConnection>,
    output: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (pending, output) = (&mut non_null(connection)?.output, non_null(output)?);
            output.put(&pending[..pending.len().min(output.room())])?;
            pending.drain(..output.len);
            Ok(())
        })
    }
}

/// Gives a value, such as the protection `report`. docs/guide/c.md lists them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_connection_get(
    connection: Option<&mut KemwardConnection>,
    what: *const c_char,
    value: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(connection)?.get(text(what)?, non_null(value)?)) }
}
