//! The database's answers, and the errors that the proxy gives by itself.

use bytes::BufMut;

use super::rows::{self, Column};
use super::{Cursor, Envelope, Malformed, Metadata, Opcode, Put, Rows, Version, flags};

/// The codes of errors.
pub mod code {
    pub const SERVER: i32 = 0x0000;
    pub const PROTOCOL: i32 = 0x000A;
    pub const BAD_CREDENTIALS: i32 = 0x0100;
    pub const UNAVAILABLE: i32 = 0x1000;
    pub const OVERLOADED: i32 = 0x1001;
    pub const IS_BOOTSTRAPPING: i32 = 0x1002;
    pub const WRITE_TIMEOUT: i32 = 0x1100;
    pub const READ_TIMEOUT: i32 = 0x1200;
    pub const READ_FAILURE: i32 = 0x1300;
    pub const SYNTAX: i32 = 0x2000;
    pub const UNAUTHORIZED: i32 = 0x2100;
    pub const INVALID: i32 = 0x2200;
    pub const UNPREPARED: i32 = 0x2500;
}

const VOID: i32 = 1;
const ROWS: i32 = 2;
const SET_KEYSPACE: i32 = 3;
const PREPARED: i32 = 4;
const SCHEMA_CHANGE: i32 = 5;

pub struct Response<'a> {
    pub tracing_id: Option<&'a [u8]>,
    pub warnings: Vec<&'a str>,
    pub outcome: Outcome<'a>,
}

pub enum Outcome<'a> {
    Error(Failure<'a>),
    Void,
    Rows(Rows<'a>),
    SetKeyspace(&'a str),
    Prepared(Prepared<'a>),
    /// `change` is `CREATED`, `UPDATED` or `DROPPED`. `name` is absent if `target` is `KEYSPACE`.
    SchemaChange {
        change: &'a str,
        target: &'a str,
        keyspace: &'a str,
        name: Option<&'a str>,
    },
    /// The body of a message that is neither a result nor an error.
    Other(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Failure<'a> {
    pub code: i32,
    /// May quote a user's values.
    pub message: &'a str,
    /// What follows the message, which depends on the code.
    pub details: &'a [u8],
}

pub struct Prepared<'a> {
    pub id: &'a [u8],
    pub result_metadata_id: Option<&'a [u8]>,
    /// One for each bind marker.
    pub variables: Vec<Column<'a>>,
    /// For each column of the partition key, its position in `variables`. Empty unless markers bind the whole key.
    pub key_positions: Vec<u16>,
    pub result: Metadata<'a>,
}

impl<'a> Response<'a> {
    /// Does not look at rows. It allocates only for warnings and for a prepared statement.
    pub fn parse(envelope: &'a Envelope) -> Result<Self, Malformed> {
        let body = &mut Cursor(&envelope.body);
        let (tracing_id, warnings) = read_extras(envelope, body)?;
        let outcome = match envelope.opcode {
            Opcode::ERROR => {
                Outcome::Error(Failure { code: body.int()?, message: body.string()?, details: body.0 })
            }
            Opcode::RESULT => result(body, envelope.version)?,
            _ => Outcome::Other(body.0),
        };
        Ok(Self { tracing_id, warnings, outcome })
    }
}

/// The tracing id and the warnings. They and a custom payload come before the message.
fn read_extras<'a>(
    envelope: &Envelope,
    body: &mut Cursor<'a>,
) -> Result<(Option<&'a [u8]>, Vec<&'a str>), Malformed> {
    let tracing_id = body.when(envelope.has(flags::TRACING), |body| body.take(16))?;
    let warnings = body.when(envelope.has(flags::WARNING), Cursor::string_list)?.unwrap_or_default();
    body.when(envelope.has(flags::CUSTOM_PAYLOAD), Cursor::skip_bytes_map)?;
    Ok((tracing_id, warnings))
}

fn result<'a>(body: &mut Cursor<'a>, version: Version) -> Result<Outcome<'a>, Malformed> {
    Ok(match body.int()? {
        VOID => Outcome::Void,
        ROWS => Outcome::Rows(Rows { metadata: Metadata::parse(body)?, count: body.count()?, cells: body.0 }),
        SET_KEYSPACE => Outcome::SetKeyspace(body.string()?),
        PREPARED => Outcome::Prepared(prepared(body, version)?),
        SCHEMA_CHANGE => Outcome::SchemaChange {
            change: body.string()?,
            target: body.string()?,
            keyspace: body.string()?,
            name: body.string().ok(),
        },
        _ => return Err(Malformed),
    })
}

fn prepared<'a>(body: &mut Cursor<'a>, version: Version) -> Result<Prepared<'a>, Malformed> {
    let id = body.short_bytes()?;
    let result_metadata_id = body.when(version == Version::V5, Cursor::short_bytes)?;
    let one_table = body.int()? & rows::ONE_TABLE != 0;
    let count = body.count()?;
    let key_positions = (0..body.count()?).map(|_| body.short()).collect::<Result<_, _>>()?;
    let mut variables = Vec::new();
    rows::read_columns(body, count, one_table, |column| variables.push(column))?;
    Ok(Prepared { id, result_metadata_id, variables, key_positions, result: Metadata::parse(body)? })
}

impl Envelope {
    /// For a code that has no details, such as `OVERLOADED` and `INVALID`.
    pub fn error(version: Version, code: i32, message: &str) -> Self {
        Self::failure(version, Failure { code, message, details: &[] })
    }

    pub fn failure(version: Version, failure: Failure) -> Self {
        let mut body = Vec::new();
        body.put_i32(failure.code);
        body.put_string(failure.message);
        body.put_slice(failure.details);
        Self::new(version, Opcode::ERROR, body)
    }

    /// Makes a driver prepare the statement on this connection, and send its request again.
    pub fn unprepared(version: Version, id: &[u8]) -> Self {
        let mut details = Vec::new();
        details.put_short_bytes(id);
        let message = "The proxy does not know this prepared statement";
        Self::failure(version, Failure { code: code::UNPREPARED, message, details: &details })
    }

    pub fn rows(version: Version, rows: &Rows, warnings: &[&str]) -> Self {
        let mut body = Vec::with_capacity(rows.cells.len() + rows.metadata.specs.len() + 64);
        if !warnings.is_empty() {
            body.put_string_list(warnings);
        }
        body.put_i32(ROWS);
        rows.metadata.encode(&mut body);
        body.put_i32(rows.count as i32);
        body.put_slice(rows.cells);
        let flags = if warnings.is_empty() { 0 } else { flags::WARNING };
        Self { flags, ..Self::new(version, Opcode::RESULT, body) }
    }

    /// This answer and its `rows`, as the database gives them to a client that has the description of the columns.
    pub fn without_metadata(&self, rows: Rows) -> Self {
        let specs = if rows.metadata.new_metadata_id.is_some() { rows.metadata.specs } else { &[] };
        let rows = Rows { metadata: Metadata { specs, ..rows.metadata }, ..rows };
        self.with_rows(&rows).unwrap_or_else(|_| self.clone())
    }

    /// This answer with other rows. Its tracing id, warnings and custom payload stay.
    pub fn with_rows(&self, rows: &Rows) -> Result<Self, Malformed> {
        let extras = Cursor(&self.body).span(|body| read_extras(self, body).map(drop))?;
        let body = [extras, &Self::rows(self.version, rows, &[]).body].concat();
        Ok(Self { body: body.into(), ..self.clone() })
    }
}
