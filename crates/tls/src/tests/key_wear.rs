use kemward_crypto::{CipherSuite, Secret};

use crate::record::{Content, Inbound, Outbound, Role};
use crate::schedule::TrafficSecret;

#[test]
fn the_last_record_that_a_key_may_seal_is_a_key_update() {
    for &suite in CipherSuite::all() {
        let traffic = TrafficSecret::new(suite, Secret::zeroed(suite.hash().output_len()));
        let (mut sender, mut receiver, mut wire) =
            (Outbound::default(), Inbound::new(Role::Client), Vec::new());
        sender.set_key(&traffic, &mut wire).unwrap();
        receiver.expect_data(&traffic).unwrap();
        for cipher in [sender.cipher(), receiver.cipher()] {
            cipher.unwrap().skip_to(suite.record_limit() - 3);
        }

        sender.data(&[7; 4 << 14], &mut wire).unwrap();

        let (mut seen, mut rest) = (String::new(), &mut wire[..]);
        while let Some((len, content)) = receiver.read(rest, false).unwrap() {
            if let Content::Handshake(range) = content {
                assert_eq!(rest[range], [24, 0, 0, 1, 0]);
                receiver.update_key().unwrap();
                seen.push('K');
            } else {
                seen.push('d');
            }
            rest = &mut rest[len..];
        }
        assert_eq!(seen, "ddKdd", "{suite}");
    }
}
