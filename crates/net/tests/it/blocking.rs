//! The blocking stream, and through it the driver that both streams share.

use std::io::{BufRead, ErrorKind, Read, Write};

use kemward_net::blocking::{accept, connect};
use kemward_net::tls::ChainError;
use kemward_net::{Error, Group, MAX_WRITE, Truncated, tls_error};
use rustls::{AlertDescription, Connection};

use crate::support::{CREDENTIAL, NAME, Wire, both_roles, client_config, pattern, server_config};

const WHOLE: usize = usize::MAX;

#[test]
fn data_survives_any_cutting_of_reads_and_writes() {
    for piece in (1..=24).chain([100, 1460, 16_384, 16_406, 16_407, 50_000, WHOLE]) {
        let data = pattern(if piece < 100 { 17_000 } else { 400_000 });
        for mut stream in both_roles(piece) {
            assert_eq!(stream.protection().group, Group::X25519_MLKEM768);
            stream.write_all(&data).unwrap();
            stream.get_mut().send(&data);
            stream.get_mut().rustls.send_close_notify();
            let mut received = Vec::new();
            stream.read_to_end(&mut received).unwrap();
            assert!(received == data && stream.get_ref().received == data, "pieces of {piece}");
        }
    }
}

#[test]
fn a_record_may_pause_at_any_byte() {
    for mut stream in both_roles(WHOLE) {
        for pause_at in 0..27 {
            stream.get_mut().send(b"hello");
            let in_flight = &mut stream.get_mut().in_flight;
            let rest = in_flight.split_off(in_flight.len() - 27 + pause_at);
            assert_eq!(stream.fill_buf().unwrap_err().kind(), ErrorKind::WouldBlock);
            stream.get_mut().in_flight.extend(rest);
            assert_eq!(stream.fill_buf().unwrap(), b"hello");
            stream.consume(5);
        }
    }
}

#[test]
fn a_flight_takes_one_write_and_several_records_take_one_read() {
    let [mut client, mut server] = both_roles(WHOLE);
    assert_eq!((client.get_ref().writes, server.get_ref().writes), (2, 1));
    server.write_all(b"with the tickets").unwrap();
    assert_eq!(server.get_ref().writes, 2);

    let (data, reads) = (pattern(100_000), client.get_ref().reads);
    client.get_mut().send(&data);
    assert!(client.fill_buf().unwrap() == data);
    assert_eq!(client.get_ref().reads, reads + 1);
}

#[test]
fn a_server_that_only_reads_sends_nothing_until_it_flushes() {
    let mut server = accept(&server_config(), Wire::to_client(WHOLE)).unwrap();
    server.get_mut().send(b"an upload");
    server.read_exact(&mut [0; 9]).unwrap();
    assert_eq!(server.fill_buf().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(server.get_ref().writes, 1);

    server.flush().unwrap();
    let Connection::Client(rustls) = &server.get_ref().rustls else { unreachable!() };
    assert_eq!(rustls.tls13_tickets_received(), 2);
}

#[test]
fn either_direction_may_close_first() {
    for mut stream in both_roles(WHOLE) {
        stream.close().unwrap();
        assert!(stream.get_ref().closed);
        assert_eq!(stream.write(b"late").unwrap_err().kind(), ErrorKind::BrokenPipe);
        stream.get_mut().send(b"reply");
        assert_eq!(stream.fill_buf().unwrap(), b"reply");
    }
    for mut stream in both_roles(WHOLE) {
        stream.get_mut().rustls.send_close_notify();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        stream.write_all(b"reply").unwrap();
        assert_eq!(stream.get_ref().received, b"reply");
    }
}

#[test]
fn truncation_comes_after_the_authenticated_bytes_and_never_passes_for_the_end() {
    for missing in 0..=26 {
        for mut stream in both_roles(WHOLE) {
            let wire = stream.get_mut();
            wire.send(b"kept");
            wire.send(b"last");
            wire.in_flight.truncate(wire.in_flight.len() - missing);
            wire.cut = true;
            let mut received = Vec::new();
            let error = stream.read_to_end(&mut received).unwrap_err();
            assert_eq!(received, if missing == 0 { &b"keptlast"[..] } else { b"kept" });
            assert!(error.get_ref().unwrap().is::<Truncated>());
            assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }
}

#[test]
fn a_forged_record_comes_after_the_good_ones_and_gets_its_alert() {
    for mut stream in both_roles(WHOLE) {
        stream.get_mut().send(b"good");
        stream.get_mut().send(b"forged");
        *stream.get_mut().in_flight.back_mut().unwrap() ^= 1;
        assert_eq!(stream.fill_buf().unwrap(), b"good");
        stream.consume(4);
        assert_eq!(tls_error(&stream.fill_buf().unwrap_err()), Some(&Error::BadRecord));
        assert_eq!(
            stream.get_ref().failure,
            Some(rustls::Error::AlertReceived(AlertDescription::BadRecordMac))
        );
        assert!(stream.write(b"more").is_err());
    }
}

#[test]
fn a_failed_handshake_names_its_cause_and_sends_its_whole_alert() {
    let mut wire = Wire::to_server(1);
    let error = connect(&client_config(), "other.example", &mut wire).err().unwrap();
    assert!(matches!(tls_error(&error), Some(Error::Certificate(ChainError::WrongName { .. }))), "{error}");
    assert_eq!(wire.failure, Some(rustls::Error::AlertReceived(AlertDescription::BadCertificate)));

    wire.cut = true;
    assert_eq!(accept(&server_config(), &mut wire).err().unwrap().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(connect(&client_config(), "no name", wire).err().unwrap().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_stalled_transport_bounds_what_is_accepted_and_loses_none_of_it() {
    let data = pattern(3 * MAX_WRITE);
    for mut stream in both_roles(WHOLE) {
        stream.get_mut().write_error = Some(ErrorKind::WouldBlock);
        assert_eq!(stream.write(&data).unwrap(), MAX_WRITE);
        assert_eq!(stream.write(&data).unwrap_err().kind(), ErrorKind::WouldBlock);
        stream.get_mut().write_error = None;
        stream.flush().unwrap();
        assert!(stream.get_ref().received == data[..MAX_WRITE]);
    }
}

#[test]
fn a_peer_that_no_longer_listens_is_still_heard() {
    for mut stream in both_roles(WHOLE) {
        stream.get_mut().send(b"last words");
        stream.get_mut().rustls.send_close_notify();
        stream.get_mut().write_error = Some(ErrorKind::BrokenPipe);
        assert!(stream.write(b"too late").is_err());
        let mut received = String::new();
        stream.read_to_string(&mut received).unwrap();
        assert_eq!(received, "last words");
    }
}

#[test]
fn keys_change_from_either_side_and_exports_agree() {
    for mut stream in both_roles(WHOLE) {
        let writes = stream.get_ref().writes;
        stream.update_keys().unwrap();
        assert!(stream.get_ref().writes > writes);
        stream.get_mut().rustls.refresh_traffic_keys().unwrap();
        stream.get_mut().send(b"theirs");
        assert_eq!(stream.fill_buf().unwrap(), b"theirs");
        stream.write_all(b"ours").unwrap();
        assert_eq!(stream.get_ref().received, b"ours");

        let mut ours = [0; 40];
        stream.export(b"label", b"context", &mut ours).unwrap();
        assert_eq!(
            stream.get_ref().rustls.export_keying_material([0; 40], b"label", Some(b"context")),
            Ok(ours)
        );
    }
    let client = connect(&client_config(), NAME, Wire::to_server(WHOLE)).unwrap();
    assert_eq!(client.peer_certificates(), CREDENTIAL.chain());
}
