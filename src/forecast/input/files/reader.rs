//! The text of a file as UTF-8, however it was saved, within the limits on size.

use std::{
    cell::Cell,
    io::{self, Read},
};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::{MAX_DEPTH, MAX_FILE_BYTES, MAX_OBJECT_BYTES};

const CHUNK: usize = 64 << 10;

/// How far the reading has got. The parsers own the [`TextReader`], so this is shared.
#[derive(Default)]
pub struct ReadProgress {
    bytes: Cell<u64>,
    object_began: Cell<u64>,
    line_ends: Cell<usize>,
}

impl ReadProgress {
    pub fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    pub fn line(&self) -> usize {
        self.line_ends.get() + 1
    }

    pub fn object_ended(&self) {
        self.object_began.set(self.bytes.get());
    }
}

pub fn too_large() -> String {
    format!("it is larger than the limit of {} GiB", MAX_FILE_BYTES >> 30)
}

pub fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH}")
}

pub fn object_too_large() -> String {
    format!("an object is larger than the limit of {} MiB", MAX_OBJECT_BYTES >> 20)
}

/// Gives one byte or one character at a time, as both parsers ask for them.
pub struct TextReader<'a, R> {
    decoded: DecodeReaderBytes<R, Vec<u8>>,
    chunk: Vec<u8>,
    position: usize,
    progress: &'a ReadProgress,
}

impl<'a, R: Read> TextReader<'a, R> {
    pub fn new(bytes: R, progress: &'a ReadProgress) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        Self { decoded, chunk: Vec::new(), position: 0, progress }
    }

    /// The bytes that come next: a whole chunk of them, unless the file ends first.
    pub fn ahead(&mut self) -> io::Result<&[u8]> {
        if self.chunk.len() - self.position < CHUNK {
            self.refill()?;
        }
        Ok(&self.chunk[self.position..])
    }

    #[inline]
    pub fn next_byte(&mut self) -> io::Result<Option<u8>> {
        if self.position == self.chunk.len() {
            self.refill()?;
        }
        let byte = self.chunk.get(self.position).copied();
        self.position += usize::from(byte.is_some());
        if byte == Some(b'\n') {
            self.progress.line_ends.update(|it| it + 1);
        }
        Ok(byte)
    }

    /// A byte that is not UTF-8 becomes U+FFFD. No field that is read can hold more than ASCII, and
    /// a comment in another encoding does no harm.
    #[inline]
    pub fn next_char(&mut self) -> io::Result<Option<char>> {
        match self.next_byte()? {
            Some(0) => Err(io::Error::other(
                "it has a NUL byte, so it is not text, or is UTF-16 with no byte-order mark",
            )),
            Some(first @ 0x80..) => {
                let following = self.ahead()?.iter().copied().take(3);
                let bytes: Vec<u8> = [first].into_iter().chain(following).collect();
                let whole = bytes.utf8_chunks().next().and_then(|it| it.valid().chars().next());
                self.position += whole.map_or(0, |it| it.len_utf8() - 1);
                Ok(whole.or(Some(char::REPLACEMENT_CHARACTER)))
            }
            byte => Ok(byte.map(char::from)),
        }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.chunk.drain(..std::mem::take(&mut self.position));
        let added = (&mut self.decoded).take(CHUNK as u64).read_to_end(&mut self.chunk)?;
        self.progress.bytes.update(|it| it + added as u64);
        if self.progress.bytes() > MAX_FILE_BYTES {
            Err(io::Error::other(too_large()))
        } else if self.progress.bytes() - self.progress.object_began.get() > MAX_OBJECT_BYTES {
            Err(io::Error::other(object_too_large()))
        } else {
            Ok(())
        }
    }
}

impl<R: Read> Read for TextReader<'_, R> {
    #[inline]
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Some(first) = into.first_mut() else {
            return Ok(0);
        };
        Ok(self.next_byte()?.map_or(0, |byte| {
            *first = byte;
            1
        }))
    }
}
