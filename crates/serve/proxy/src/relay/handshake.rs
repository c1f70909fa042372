//! The messages that open a connection: `SUPPORTED`, `STARTUP` and the login.

use bytes::BufMut;

use crate::transport::Compression;
use crate::wire::{Cursor, Envelope, Malformed, Opcode, Outcome, Put, Response, Version, flags};

const COMPRESSION: &str = "COMPRESSION";

/// ScyllaDB's extensions name its shards' ports, or change the protocol.
fn is_extension(option: &str) -> bool {
    option.starts_with("SCYLLA_") || option.starts_with("TABLETS_")
}

/// Leaves out of `SUPPORTED` what the proxy lacks.
pub fn supported(answer: &Envelope) -> Result<Envelope, Malformed> {
    let (Opcode::SUPPORTED, Outcome::Other(body)) = (answer.opcode, Response::parse(answer)?.outcome) else {
        return Ok(answer.clone());
    };
    let body = &mut Cursor(body);
    let options = (0..body.short()?).map(|_| Ok((body.string()?, body.string_list()?)));
    let mut options = options.collect::<Result<Vec<_>, _>>()?;
    options.retain(|(name, _)| !is_extension(name));
    let mut body = Vec::new();
    body.put_u16(options.len() as u16);
    for (name, mut values) in options {
        values.retain(|value| match name {
            COMPRESSION => Compression::named(value).is_some(),
            "PROTOCOL_VERSIONS" => value.starts_with("4/") || value.starts_with("5/"),
            _ => true,
        });
        body.put_string(name);
        body.put_string_list(&values);
    }
    Ok(Envelope::new(answer.version, Opcode::SUPPORTED, body))
}

pub fn startup(version: Version, options: &[(&str, &str)]) -> Envelope {
    let mut body = Vec::new();
    body.put_u16(options.len() as u16);
    options.iter().flat_map(|(name, value)| [name, value]).for_each(|text| body.put_string(text));
    Envelope::new(version, Opcode::STARTUP, body)
}

/// The `STARTUP` for the database, and the compression that the client asks for. The error is for the client.
pub fn split_startup(request: &Envelope) -> Result<(Envelope, Option<Compression>), &'static str> {
    let mut options = read_options(request).map_err(|_| "The STARTUP message is malformed")?;
    let name =
        options.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(COMPRESSION)).map(|(_, value)| *value);
    let compression =
        name.map(|name| Compression::named(name).ok_or("Unknown compression algorithm")).transpose()?;
    if compression == Some(Compression::Snappy) && request.version == Version::V5 {
        return Err("Snappy compression is not supported in protocol V5");
    }
    options.retain(|(name, _)| !name.eq_ignore_ascii_case(COMPRESSION) && !is_extension(name));
    let flags = request.flags & !flags::CUSTOM_PAYLOAD;
    Ok((Envelope { flags, ..startup(request.version, &options) }, compression))
}

fn read_options(request: &Envelope) -> Result<Vec<(&str, &str)>, Malformed> {
    let body = &mut message(request)?;
    (0..body.short()?).map(|_| Ok((body.string()?, body.string()?))).collect()
}

fn message(request: &Envelope) -> Result<Cursor<'_>, Malformed> {
    let mut body = Cursor(&request.body);
    body.when(request.has(flags::CUSTOM_PAYLOAD), Cursor::skip_bytes_map)?;
    Ok(body)
}

/// The class that an `AUTHENTICATE` names.
fn authenticator(answer: &Envelope) -> Option<&str> {
    match (answer.opcode, Response::parse(answer).ok()?.outcome) {
        (Opcode::AUTHENTICATE, Outcome::Other(body)) => Cursor(body).string().ok(),
        _ => None,
    }
}

pub fn takes_role_from_certificate(answer: &Envelope, shows_certificate: bool) -> bool {
    let always = |class: &str| {
        class.ends_with("MutualTlsAuthenticator") || class.ends_with("CertificateAuthenticator")
    };
    // With a fallback to passwords, the certificate decides only if there is one.
    let sometimes = |class: &str| class.contains("MutualTls") || class.contains("Certificate");
    answer.opcode == Opcode::AUTH_SUCCESS
        || authenticator(answer).is_some_and(|class| always(class) || shows_certificate && sometimes(class))
}

/// Whether the name in a login is the role. Other authenticators may take the same bytes and choose another role.
pub fn checks_passwords(answer: &Envelope) -> bool {
    authenticator(answer) == Some("org.apache.cassandra.auth.PasswordAuthenticator")
}

/// The name in a SASL PLAIN login that acts for nobody else.
pub fn login_name(request: &Envelope) -> Option<&str> {
    let token = message(request).ok()?.bytes().ok()??;
    match token.split(|byte| *byte == 0).collect::<Vec<_>>()[..] {
        [[], name @ [_, ..], _] => str::from_utf8(name).ok(),
        _ => None,
    }
}
