//! Signing requests (PKCS#10, RFC 2986).

use std::path::Path;

use der::asn1::AnyRef;
use der::oid::ObjectIdentifier;
use der::{Decode, Encode, Sequence};
use kemward_crypto::{PrivateKey, PublicKey};

use super::{Leaf, encode};
use crate::files::blocks::REQUEST;
use crate::files::{IfExists, KeyFile};
use crate::x509::cert::{Signed, extension_fields};
use crate::x509::csr::{EXTENSION_REQUEST, common_name, requested_extensions};
use crate::x509::names;
use crate::x509::tlv::{BOOLEAN, INTEGER, SEQUENCE, Value, Values};
use crate::{ChainError, Error, files};

#[derive(Sequence)]
struct Contents<'a> {
    version: u8,
    subject: AnyRef<'a>,
    key: AnyRef<'a>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    attribute: Attribute<'a>,
}

#[derive(Sequence)]
struct Attribute<'a> {
    id: ObjectIdentifier,
    values: AnyRef<'a>,
}

/// A signing request whose signature has been checked. Only its key and names are ever used.
#[derive(Clone, Debug)]
pub struct SigningRequest {
    der: Vec<u8>,
    key: PublicKey,
    asked: RequestedExtensions,
}

#[derive(Clone, Debug, Default)]
struct RequestedExtensions {
    names: Vec<String>,
    left_out: Vec<&'static str>,
}

impl SigningRequest {
    /// Asks for a certificate for `key`, with names as [`Leaf::server`] takes them. A KEM key cannot sign one.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>, key: &PrivateKey) -> Result<Self, Error> {
        let names = Leaf::server(names).names()?;
        let subject = encode::subject(&encode::common_name(&names).unwrap_or("Kemward request".into()));
        Self::sign(&subject.map_err(Error::issue)?, &names, key)
    }

    /// Like [`SigningRequest::new`], with an empty subject. Public ACME CAs refuse a common name that is no DNS name.
    pub fn without_subject(names: &[String], key: &PrivateKey) -> Result<Self, Error> {
        Self::sign(&[SEQUENCE, 0], &Leaf::server(names).names()?, key)
    }

    /// Names as a user typed them, in the form that a request or a certificate gives them back.
    pub fn check_names(names: &[String]) -> Result<Vec<String>, Error> {
        Ok(Leaf::server(names).names()?.iter().map(ToString::to_string).collect())
    }

    /// The request as DER.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    fn sign(subject: &[u8], names: &[names::Name], key: &PrivateKey) -> Result<Self, Error> {
        let der = encode::signed(&key.clone().into(), |_| {
            let extensions = vec![encode::alternative_names(names)?].to_der()?;
            Contents {
                version: 0,
                subject: AnyRef::from_der(subject)?,
                key: AnyRef::from_der(&key.public_key().to_spki())?,
                attribute: Attribute {
                    id: EXTENSION_REQUEST,
                    values: AnyRef::new(der::Tag::Set, &extensions)?,
                },
            }
            .to_der()
        })?;
        Self::read(der).map_err(Error::issue)
    }

    /// Reads the request in a PEM or DER file, and checks that its own key signed it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = KeyFile::read(path.as_ref())?;
        let mut found = file.parse(|label| label == REQUEST, |_, der| Ok(der))?;
        found.dedup();
        let der = file.only("signing requests", file.some("signing request", found)?)?;
        Self::read(der.into()).map_err(|reason| file.error(reason))
    }

    /// Reads a request in DER, and checks that its own key signed it.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        Self::read(der.into()).map_err(Error::issue)
    }

    fn read(der: Vec<u8>) -> Result<Self, String> {
        let signed = Signed::read(&der).ok_or(files::MALFORMED_REQUEST)?;
        let (spki, asked) = read_contents(signed.contents.children())?;
        let key = PublicKey::from_der(spki).map_err(|error| error.to_string())?;
        match signed.verify_possession(&key) {
            Ok(()) => Ok(Self { der, key, asked }),
            Err(_) if key.algorithm().is_kem() => {
                Err(format!("an {} key cannot sign a request; send the public key itself", key.algorithm()))
            }
            Err(ChainError::Unsupported { reason }) => Err(format!("unsupported request: {reason}")),
            Err(_) => Err("the request's signature does not match its key".into()),
        }
    }

    /// Writes the request as PEM.
    pub fn save(&self, path: impl AsRef<Path>, if_exists: IfExists) -> Result<(), Error> {
        super::check_free(path.as_ref(), if_exists)?;
        files::write_public(path, files::public_pem(REQUEST, &self.der)?.as_bytes())
    }

    /// The key to certify.
    pub fn public_key(&self) -> &PublicKey {
        &self.key
    }

    /// Its DNS, IP and URI alternative names, or failing those a common name that is a host's.
    pub fn names(&self) -> &[String] {
        &self.asked.names
    }

    /// What it asks for that its sender may miss in the certificate, a phrase each.
    pub fn left_out(&self) -> &[&'static str] {
        &self.asked.left_out
    }
}

/// The SubjectPublicKeyInfo, and what is asked for it.
fn read_contents(mut fields: Values<'_>) -> Result<(&[u8], RequestedExtensions), &'static str> {
    let version = fields.tagged(INTEGER).map(|version| version.contents);
    let (Some([0]), Some(subject), Some(spki)) = (version, fields.tagged(SEQUENCE), fields.tagged(SEQUENCE))
    else {
        return Err(files::MALFORMED_REQUEST);
    };
    let mut asked = RequestedExtensions::default();
    if let Some(extensions) = requested_extensions(fields)? {
        asked.read(extensions.children()).ok_or(files::MALFORMED_REQUEST)?;
    }
    if asked.names.is_empty() {
        asked.names.extend(common_name(subject).map(|host| host.to_string()));
    }
    asked.left_out.sort_unstable();
    asked.left_out.dedup();
    Ok((spki.whole, asked))
}

impl RequestedExtensions {
    fn read(&mut self, mut extensions: Values<'_>) -> Option<()> {
        while !extensions.is_empty() {
            // 55 1D is id-ce, 2.5.29.
            match extension_fields(&mut extensions)? {
                ([0x55, 0x1d, 17], _, value) => {
                    let list = Value::only(value, SEQUENCE)?;
                    let usable = names::presented(list.contents);
                    if usable.len() < list.children().count() {
                        self.left_out.push("names that are not DNS names, IP addresses or URIs");
                    }
                    self.names.extend(usable);
                }
                ([0x55, 0x1d, 19], _, value) => {
                    let flag = Value::only(value, SEQUENCE)?.children().tagged(BOOLEAN);
                    self.left_out
                        .extend(flag.filter(|flag| flag.contents != [0]).map(|_| "the rights of a CA"));
                }
                ([0x55, 0x1d, 14], ..) => {}
                ([0x55, 0x1d, 15 | 37], ..) => self.left_out.push("its own choice of key usages"),
                _ => self.left_out.push("other extensions"),
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use kemward_crypto::KeyAlgorithm;

    use super::*;
    use crate::x509::tlv::SET;

    fn tlv(tag: u8, contents: &[u8]) -> Vec<u8> {
        [&[tag], &der::Length::try_from(contents.len()).unwrap().to_der().unwrap()[..], contents].concat()
    }

    #[test]
    fn a_second_list_of_names_is_refused_wherever_it_stands() {
        let key = PrivateKey::generate(KeyAlgorithm::P256).unwrap();
        let [web, bank] = ["web.example", "bank.example"].map(|name| {
            encode::alternative_names(&Leaf::server([name]).names().unwrap()).unwrap().to_der().unwrap()
        });
        let attribute = |lists: &[&[u8]]| {
            let values: Vec<_> = lists.iter().flat_map(|list| tlv(SEQUENCE, list)).collect();
            tlv(SEQUENCE, &[EXTENSION_REQUEST.to_der().unwrap(), tlv(SET, &values)].concat())
        };
        let read = |attributes: Vec<u8>| {
            let fields =
                [tlv(INTEGER, &[0]), tlv(SEQUENCE, &[]), key.public_key().to_spki(), tlv(0xa0, &attributes)];
            SigningRequest::read(
                encode::signed(&key.clone().into(), |_| Ok(tlv(SEQUENCE, &fields.concat()))).unwrap(),
            )
        };
        assert_eq!(read(attribute(&[&web])).unwrap().names(), ["web.example"]);
        for doubled in [
            [attribute(&[&web]), attribute(&[&bank])].concat(),
            attribute(&[&web, &bank]),
            attribute(&[&[&web[..], &bank].concat()]),
        ] {
            assert_eq!(read(doubled).unwrap_err(), files::MALFORMED_REQUEST);
        }
    }

    #[test]
    fn attributes_and_names_are_read_as_windows_writes_them() {
        let key = PrivateKey::generate(KeyAlgorithm::P256).unwrap();
        let [web, bank] = ["web.example", "bank.example"].map(|name| {
            let names = encode::alternative_names(&Leaf::server([name]).names().unwrap()).unwrap();
            tlv(SEQUENCE, &names.to_der().unwrap())
        });
        let attribute = |id: &str, values: &[u8]| {
            tlv(SEQUENCE, &[ObjectIdentifier::new_unwrap(id).to_der().unwrap(), tlv(SET, values)].concat())
        };
        let standard = |values: &[u8]| attribute("1.2.840.113549.1.9.14", values);
        let microsoft = |values: &[u8]| attribute("1.3.6.1.4.1.311.2.1.14", values);
        let os_version = attribute("1.3.6.1.4.1.311.13.2.3", &tlv(0x16, b"10.0"));
        let names = |common_name: &str, attributes: Option<Vec<u8>>| {
            let bmp: Vec<_> = common_name.encode_utf16().flat_map(u16::to_be_bytes).collect();
            let name = tlv(SEQUENCE, &[&[6, 3, 0x55, 4, 3], &tlv(0x1e, &bmp)[..]].concat());
            let attributes = attributes.map(|list| tlv(0xa0, &list)).unwrap_or_default();
            let fields =
                [tlv(INTEGER, &[0]), tlv(SEQUENCE, &tlv(SET, &name)), key.public_key().to_spki(), attributes];
            let der = encode::signed(&key.clone().into(), |_| Ok(tlv(SEQUENCE, &fields.concat()))).unwrap();
            SigningRequest::read(der).map(|request| request.names().join(" "))
        };
        for attributes in [
            [microsoft(&web), os_version],
            [microsoft(&web), standard(&web)],
            [standard(&[]), microsoft(&web)],
            [standard(&web), microsoft(&tlv(SEQUENCE, &[]))],
        ] {
            assert_eq!(names("cn.example", Some(attributes.concat())).unwrap(), "web.example");
        }
        assert_eq!(names("cn.example", None).unwrap(), "cn.example");
        // The low byte of this letter is an ASCII "a".
        assert_eq!(names("b\u{161}nk.example", None).unwrap(), "");
        assert!(
            names("a", Some([microsoft(&bank), standard(&web)].concat())).unwrap_err().contains("two lists")
        );
        assert!(names("a", Some([microsoft(&bank), microsoft(&web)].concat())).is_err());
    }
}
