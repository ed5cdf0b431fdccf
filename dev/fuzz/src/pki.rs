//! Key and certificate files, certificates, and the validation of chains.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kemward_crypto::PrivateKey;
use kemward_pki::{CertificateDer, Credential, Trust, VerifiedChain, files, inspect};

use crate::Seeds;
use crate::input::{Input, field, pem, shown, temporary_file};
use crate::support::{MIXED, ML_DSA, NAME, P256};

pub fn file(input: &[u8]) -> bool {
    let file = temporary_file(input);
    shown(files::labels(&file));
    shown(files::read_private_key(&file));
    shown(files::read_public_key(&file));
    shown(kemward_pki::Crl::load(&file));
    shown(files::read_text(&file));
    shown(Trust::load(&file));
    if let Some(read) = shown(files::KeyFile::read(file.as_ref())) {
        shown(inspect::explain(&read, SystemTime::now(), None, &|_, _| None));
    }
    shown(Credential::load(&file, &file)).is_some()
}

pub fn file_seeds() -> Seeds {
    let (key, chain) = (P256.server.private_key().unwrap().to_pkcs8(), P256.server.chain());
    let text =
        [pem("PRIVATE KEY", key.expose()), pem("CERTIFICATE", &chain[0]), pem("CERTIFICATE", &chain[1])]
            .concat();
    let with_line_ends = |end| String::from_utf8_lossy(&text).replace('\n', end).into_bytes();
    let armoured = pem("X", &text);
    let bare_base64 = armoured.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"-"));
    let mut seeds = ["\n", "\r\n", "\\n", "\\u000a", "\n# ", "\u{a0}", "\n\u{feff}  ", "\r", "\u{2014}\n"]
        .map(with_line_ends)
        .to_vec();
    seeds.push([0xff, 0xfe].into_iter().chain(text.iter().flat_map(|byte| [*byte, 0])).collect());
    seeds.push(text.iter().flat_map(|byte| [*byte, 0]).collect());
    seeds.push(bare_base64.flatten().copied().collect());
    seeds.push([key.expose(), &chain[0], &chain[1]].concat());
    seeds
}

/// A day, a private key, a root, and a chain with its leaf first.
pub fn chain(input: &[u8]) -> bool {
    let mut input = Input(input);
    let now = UNIX_EPOCH + Duration::from_hours(24) * input.number() as u32;
    let (key, root) = (input.field(), input.field());
    let fields = std::iter::from_fn(|| (!input.0.is_empty()).then(|| input.field()));
    let chain: Vec<CertificateDer<'_>> = fields.take(10).map(|der| der.to_vec().into()).collect();
    let name = NAME.try_into().unwrap();

    shown(VerifiedChain::vouch_for(chain.clone()));
    if let Some(credential) =
        PrivateKey::from_der(key).ok().and_then(|key| shown(Credential::new(chain.clone(), key)))
    {
        shown(credential.check_dates(now));
        credential.warnings(now);
        credential.is_valid_for(&name);
    }
    let Some(trust) = shown(Trust::new(vec![root.to_vec().into()])) else { return false };
    let verdicts = [trust.verify_server(chain.clone(), &name, now), trust.verify_client(chain, now)];
    let verified = verdicts.into_iter().filter_map(shown);
    verified.inspect(|chain| assert!(chain.expires() >= now)).count() > 0
}

pub fn chain_seeds() -> Seeds {
    let tomorrow = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400 + 1) as u16;
    let mut seeds = Vec::new();
    for pki in [&*P256, &ML_DSA, &MIXED] {
        let root = pki.authority.root();
        for credential in [&pki.server, &pki.client] {
            let start = [
                &tomorrow.to_be_bytes()[..],
                &field(credential.private_key().unwrap().to_pkcs8().expose()),
                &field(root),
            ]
            .concat();
            seeds.push(
                [start.clone(), credential.chain().iter().flat_map(|der| field(der)).collect()].concat(),
            );
            seeds.push([start, field(root)].concat());
        }
    }
    seeds
}
