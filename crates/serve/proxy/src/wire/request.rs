//! The requests that carry statements. None of these types is `Debug`, so that users' values stay out of logs.

use bytes::BufMut;

use super::{Cursor, Envelope, Malformed, Opcode, Put, Value, Version, flags};

pub mod consistency {
    pub const ONE: u16 = 0x01;
    pub const QUORUM: u16 = 0x04;
    pub const LOCAL_QUORUM: u16 = 0x06;
    pub const SERIAL: u16 = 0x08;
    pub const LOCAL_SERIAL: u16 = 0x09;
    pub const LOCAL_ONE: u16 = 0x0A;
}

const VALUES: u32 = 0x01;
const SKIP_METADATA: u32 = 0x02;
const PAGE_SIZE: u32 = 0x04;
const PAGING_STATE: u32 = 0x08;
const SERIAL_CONSISTENCY: u32 = 0x10;
const TIMESTAMP: u32 = 0x20;
const NAMED_VALUES: u32 = 0x40;
const KEYSPACE: u32 = 0x80;
const NOW_IN_SECONDS: u32 = 0x100;
const PREPARE_KEYSPACE: i32 = 0x01;

/// A `keyspace` in a request overrides the connection's. Only version 5 has it, and `result_metadata_id`.
#[derive(Clone)]
pub enum Request<'a> {
    Query { text: &'a str, parameters: Parameters<'a> },
    Prepare { text: &'a str, keyspace: Option<&'a str> },
    Execute { id: &'a [u8], result_metadata_id: Option<&'a [u8]>, parameters: Parameters<'a> },
    Batch(Batch<'a>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Parameters<'a> {
    pub consistency: u16,
    pub values: Values<'a>,
    pub skip_metadata: bool,
    pub page_size: Option<i32>,
    pub paging_state: Option<&'a [u8]>,
    pub serial_consistency: Option<u16>,
    pub timestamp: Option<i64>,
    pub keyspace: Option<&'a str>,
    pub now_in_seconds: Option<i32>,
}

/// Bound values as they were sent. To make some, fill `encoded` with [`Put::put_value`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Values<'a> {
    pub count: u16,
    /// Each value follows its name, and positions mean nothing.
    pub named: bool,
    pub encoded: &'a [u8],
}

#[derive(Clone)]
pub struct Batch<'a> {
    /// Logged, unlogged or counter.
    pub kind: u8,
    pub statements: Vec<BatchStatement<'a>>,
    /// Has no values and no paging.
    pub parameters: Parameters<'a>,
}

#[derive(Clone, Copy)]
pub struct BatchStatement<'a> {
    pub statement: Statement<'a>,
    pub values: Values<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Statement<'a> {
    Text(&'a str),
    Prepared(&'a [u8]),
}

impl<'a> Request<'a> {
    /// Fails for any other opcode too. It allocates only for a batch.
    pub fn parse(envelope: &'a Envelope) -> Result<Self, Malformed> {
        let version = envelope.version;
        let v5 = version == Version::V5;
        let body = &mut Cursor(&envelope.body);
        body.when(envelope.has(flags::CUSTOM_PAYLOAD), Cursor::skip_bytes_map)?;
        Ok(match envelope.opcode {
            Opcode::QUERY => {
                Self::Query { text: body.long_string()?, parameters: Parameters::parse(body, version)? }
            }
            Opcode::PREPARE => {
                let text = body.long_string()?;
                let has_keyspace = v5 && body.int()? & PREPARE_KEYSPACE != 0;
                Self::Prepare { text, keyspace: body.when(has_keyspace, Cursor::string)? }
            }
            Opcode::EXECUTE => Self::Execute {
                id: body.short_bytes()?,
                result_metadata_id: body.when(v5, Cursor::short_bytes)?,
                parameters: Parameters::parse(body, version)?,
            },
            Opcode::BATCH => Self::Batch(Batch::parse(body, version)?),
            _ => return Err(Malformed),
        })
    }

    /// A query with no values and no paging, at `ONE`.
    pub fn query(text: &'a str) -> Self {
        Self::Query { text, parameters: Parameters { consistency: consistency::ONE, ..Default::default() } }
    }

    /// The envelope has no tracing and no custom payload.
    pub fn encode(&self, version: Version) -> Envelope {
        let mut body = Vec::new();
        let opcode = match self {
            Self::Query { text, parameters } => {
                body.put_long_string(text);
                parameters.encode(&mut body, version);
                Opcode::QUERY
            }
            Self::Prepare { text, keyspace } => {
                body.put_long_string(text);
                if version == Version::V5 {
                    body.put_i32(keyspace.map_or(0, |_| PREPARE_KEYSPACE));
                    keyspace.inspect(|keyspace| body.put_string(keyspace));
                }
                Opcode::PREPARE
            }
            Self::Execute { id, result_metadata_id, parameters } => {
                body.put_short_bytes(id);
                if version == Version::V5 {
                    body.put_short_bytes(result_metadata_id.unwrap_or_default());
                }
                parameters.encode(&mut body, version);
                Opcode::EXECUTE
            }
            Self::Batch(batch) => {
                batch.encode(&mut body, version);
                Opcode::BATCH
            }
        };
        Envelope::new(version, opcode, body)
    }
}

impl Envelope {
    /// This `QUERY` or `EXECUTE`, changed to ask for the description of its columns. `None` if it does so already.
    pub fn asking_for_metadata(&self) -> Option<Self> {
        let mut request = Request::parse(self).ok()?;
        let (Request::Query { parameters, .. } | Request::Execute { parameters, .. }) = &mut request else {
            return None;
        };
        if !std::mem::take(&mut parameters.skip_metadata) {
            return None;
        }
        let has_payload = self.has(flags::CUSTOM_PAYLOAD);
        let payload =
            Cursor(&self.body).span(|body| body.when(has_payload, Cursor::skip_bytes_map).map(drop));
        Some(Self {
            body: [payload.ok()?, &request.encode(self.version).body].concat().into(),
            ..self.clone()
        })
    }
}

impl<'a> Parameters<'a> {
    fn parse(body: &mut Cursor<'a>, version: Version) -> Result<Self, Malformed> {
        let consistency = body.short()?;
        let bits = match version {
            Version::V4 => u32::from(body.byte()?),
            Version::V5 => body.int()? as u32,
        };
        let has = |flag| bits & flag != 0;
        Ok(Self {
            consistency,
            values: body
                .when(has(VALUES), |body| Values::parse(body, has(NAMED_VALUES)))?
                .unwrap_or_default(),
            skip_metadata: has(SKIP_METADATA),
            page_size: body.when(has(PAGE_SIZE), Cursor::int)?,
            paging_state: body.when(has(PAGING_STATE), Cursor::bytes)?.flatten(),
            serial_consistency: body.when(has(SERIAL_CONSISTENCY), Cursor::short)?,
            timestamp: body.when(has(TIMESTAMP), Cursor::long)?,
            keyspace: body.when(has(KEYSPACE), Cursor::string)?,
            now_in_seconds: body.when(has(NOW_IN_SECONDS), Cursor::int)?,
        })
    }

    fn bits(&self) -> u32 {
        let present = [
            (VALUES, self.values.count > 0),
            (SKIP_METADATA, self.skip_metadata),
            (PAGE_SIZE, self.page_size.is_some()),
            (PAGING_STATE, self.paging_state.is_some()),
            (SERIAL_CONSISTENCY, self.serial_consistency.is_some()),
            (TIMESTAMP, self.timestamp.is_some()),
            (NAMED_VALUES, self.values.named),
            (KEYSPACE, self.keyspace.is_some()),
            (NOW_IN_SECONDS, self.now_in_seconds.is_some()),
        ];
        present.into_iter().filter(|(_, present)| *present).map(|(flag, _)| flag).sum()
    }

    fn encode(&self, body: &mut Vec<u8>, version: Version) {
        body.put_u16(self.consistency);
        match version {
            Version::V4 => body.put_u8(self.bits() as u8),
            Version::V5 => body.put_u32(self.bits()),
        }
        if self.values.count > 0 {
            self.values.encode(body);
        }
        self.page_size.inspect(|size| body.put_i32(*size));
        self.paging_state.inspect(|state| body.put_cell(Some(state)));
        self.serial_consistency.inspect(|level| body.put_u16(*level));
        self.timestamp.inspect(|time| body.put_i64(*time));
        self.keyspace.inspect(|keyspace| body.put_string(keyspace));
        self.now_in_seconds.inspect(|now| body.put_i32(*now));
    }
}

impl<'a> Values<'a> {
    fn parse(body: &mut Cursor<'a>, named: bool) -> Result<Self, Malformed> {
        let count = body.short()?;
        let encoded = body.span(|body| (0..count).try_for_each(|_| Self::next(body, named).map(drop)))?;
        Ok(Self { count, named, encoded })
    }

    fn next(body: &mut Cursor<'a>, named: bool) -> Result<(Option<&'a str>, Value<'a>), Malformed> {
        Ok((body.when(named, Cursor::string)?, body.value()?))
    }

    /// Each value, with its name if the values are named.
    pub fn iter(self) -> impl Iterator<Item = (Option<&'a str>, Value<'a>)> {
        let mut body = Cursor(self.encoded);
        (0..self.count).map_while(move |_| Self::next(&mut body, self.named).ok())
    }

    /// `None` if there are too few values, or if they are named.
    pub fn get(self, position: usize) -> Option<Value<'a>> {
        self.iter().nth(position).filter(|_| !self.named).map(|(_, value)| value)
    }

    fn encode(&self, body: &mut Vec<u8>) {
        body.put_u16(self.count);
        body.put_slice(self.encoded);
    }
}

impl<'a> Batch<'a> {
    fn parse(body: &mut Cursor<'a>, version: Version) -> Result<Self, Malformed> {
        let kind = body.byte()?;
        let statements = (0..body.short()?).map(|_| {
            let statement = match body.byte()? {
                0 => Statement::Text(body.long_string()?),
                1 => Statement::Prepared(body.short_bytes()?),
                _ => return Err(Malformed),
            };
            Ok(BatchStatement { statement, values: Values::parse(body, false)? })
        });
        let statements = statements.collect::<Result<_, _>>()?;
        Ok(Self { kind, statements, parameters: Parameters::parse(body, version)? })
    }

    fn encode(&self, body: &mut Vec<u8>, version: Version) {
        body.put_u8(self.kind);
        body.put_u16(self.statements.len() as u16);
        for BatchStatement { statement, values } in &self.statements {
            body.put_u8(matches!(statement, Statement::Prepared(_)).into());
            match statement {
                Statement::Text(text) => body.put_long_string(text),
                Statement::Prepared(id) => body.put_short_bytes(id),
            }
            values.encode(body);
        }
        self.parameters.encode(body, version);
    }
}
