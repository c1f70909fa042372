//! A queue of messages in a temporary file, which is filled and then emptied.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::marker::PhantomData;

use prost::Message;

pub struct Spool<T> {
    /// Each message after its length.
    file: File,
    messages: u64,
    kind: PhantomData<T>,
}

impl<T: Message + Default> Spool<T> {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, messages: 0, kind: PhantomData })
    }

    pub fn push(&mut self, message: &T) -> io::Result<()> {
        let bytes = message.encode_to_vec();
        self.file.write_all(&bytes.len().to_ne_bytes())?;
        self.file.write_all(&bytes)?;
        self.messages += 1;
        Ok(())
    }

    /// Oldest first.
    pub fn into_messages(mut self) -> io::Result<impl Iterator<Item = io::Result<T>>> {
        self.file.rewind()?;
        Ok((0..self.messages).map(move |_| self.read()))
    }

    fn read(&mut self) -> io::Result<T> {
        let mut length = [0; size_of::<usize>()];
        self.file.read_exact(&mut length)?;
        let mut bytes = vec![0; usize::from_ne_bytes(length)];
        self.file.read_exact(&mut bytes)?;
        Ok(T::decode(prost::bytes::Bytes::from(bytes))?)
    }
}
