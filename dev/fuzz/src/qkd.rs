//! Seeds for the parsers of the link to a key manager.

pub use kemward_qkd::fuzzing::{http, url};

use crate::Seeds;

pub fn http_seeds() -> Seeds {
    let bodies = [
        r#"{"keys":[{"key_ID":"bc490419-7d60-487f-adc1-4ddcc177c139","key":"AAECAwQFBgc="}]}"#,
        r#"{"source_KME_ID":"a","key_size":256,"stored_key_count":"7"}"#,
        r#"{"message":"no \n keys","details":[]}"#,
    ];
    let mut seeds = Seeds::new();
    for body in bodies {
        let len = body.len();
        for start in ["HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK", "HTTP/1.0 200 OK"] {
            let framings = [
                format!("Content-Length: {len}\r\n\r\n{body}"),
                format!("Transfer-Encoding: chunked\r\n\r\n{len:x}\r\n{body}\r\n0\r\nA: b\r\n\r\n"),
                format!("Connection: close\r\n\r\n{body}"),
            ];
            seeds.extend(framings.map(|rest| format!("{start}\r\n{rest}").into()));
        }
    }
    seeds
}

pub fn url_seeds() -> Seeds {
    vec![b"https://[::1]:1/api/v1/keys".into(), b"HTTPS://kme.example/prefix/".into()]
}
