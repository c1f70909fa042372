//! Stored records: one byte of format version, then a protobuf message.
//!
//! A new optional field keeps the version. A change that an older reader would misunderstand raises it, and that
//! reader then refuses the record.

use bytes::Bytes;
use prost::Message;

use crate::{Error, Result};

pub trait Record: Message + Default {
    /// What the record is called in an error.
    const NAME: &'static str;
    const VERSION: u8 = 1;

    fn to_bytes(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(1 + self.encoded_len());
        bytes.push(Self::VERSION);
        self.encode_raw(&mut bytes);
        bytes.into()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let name = Self::NAME;
        match bytes {
            [version, body @ ..] if *version == Self::VERSION => Self::decode(body)
                .map_err(|error| Error::damaged(format!("a stored {name} is damaged: {error}"))),
            [version, ..] => Err(Error::damaged(format!(
                "a stored {name} has format version {version}, and this unskew reads version {}",
                Self::VERSION
            ))),
            [] => Err(Error::damaged(format!("a stored {name} is empty"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(PartialEq, Message)]
    struct Sample {
        #[prost(uint32, tag = "1")]
        number: u32,
    }

    impl Record for Sample {
        const NAME: &'static str = "sample";
    }

    #[test]
    fn a_record_carries_its_version_and_a_later_one_is_refused() {
        assert_eq!(Sample { number: 5 }.to_bytes(), [1, 8, 5].as_slice());
        assert_eq!(Sample::from_bytes(&[1, 8, 5]), Ok(Sample { number: 5 }));
        assert!(Sample::from_bytes(&[2, 8, 5]).unwrap_err().message.contains("format version 2"));
    }
}
