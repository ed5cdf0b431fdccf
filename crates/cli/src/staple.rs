//! The files of `serve --ocsp`.

use std::path::Path;
use std::time::SystemTime;

use kemward_pki::{Credential, OcspResponse};

use crate::failure::{Failure, Result};
use crate::inputs::{Dated, Inputs};
use crate::message::word;

pub fn load(path: &Path, credentials: &[Credential], inputs: &mut Inputs) -> Result<OcspResponse> {
    let response = inputs.load(&[path], || Ok(OcspResponse::load(path)?))?;
    let statuses: Vec<_> =
        credentials.iter().filter_map(|credential| response.status_of(credential)).collect();
    let unrelated = format!("{} is about none of the certificates in --cert", word(path));
    match statuses[..] {
        // A renewed certificate must go into use, though its response is still to come.
        [] if inputs.is_reloading() => inputs.warn(format_args!("{unrelated}, so it is not stapled")),
        [] => return Err(Failure::new(unrelated).hint("fetch a response for the current certificate")),
        _ => {}
    }
    for status in statuses {
        inputs.expiries.extend(status.expires.map(|time| ((Dated::Ocsp, path.into()), time)));
        if status.expires.is_some_and(|time| time <= SystemTime::now()) {
            inputs.warn(format_args!("{} is out of date, so it is not stapled", word(path)));
        } else if !status.is_good {
            inputs.warn(format_args!("{} says that the certificate is revoked or unknown", word(path)));
        }
    }
    Ok(response)
}
