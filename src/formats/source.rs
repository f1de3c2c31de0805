//! Bytes that can be read as text more than once: a file, a pipe's contents or an upload.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Format, Result, unreadable};
use crate::domain::Invalid;

const CHUNK: usize = 1 << 16;

pub struct Source<'a> {
    bytes: Bytes<'a>,
    encoding: &'static Encoding,
}

enum Bytes<'a> {
    Memory(&'a [u8]),
    File { file: File, gzip: bool, piped: bool },
}

impl<'a> Source<'a> {
    /// `-` is standard input. A pipe is first copied to a temporary file.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let bytes = Bytes::open(path).map_err(unreadable)?;
        Self::decoded(bytes, encoding)
    }

    pub(super) fn upload(body: &'a [u8], format: Format) -> Result<Self> {
        Self::decoded(Bytes::Memory(body), (format != Format::Csv).then_some(UTF_8))
    }

    fn decoded(bytes: Bytes<'a>, encoding: Option<&'static Encoding>) -> Result<Self> {
        let encoding = encoding.map_or_else(|| bytes.encoding(), Ok).map_err(unreadable)?;
        Ok(Self { bytes, encoding })
    }

    /// The text from its start, as UTF-8. Only one such reader may be in use at a time.
    pub(super) fn text(&self) -> Result<Box<dyn BufRead + '_>> {
        if let (Bytes::Memory(body), true) = (&self.bytes, self.encoding == UTF_8) {
            return Ok(Box::new(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)));
        }
        // UTF-8 passes through, so that a stray byte is reported with its line instead of being replaced.
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.bytes.reader().map_err(unreadable)?);
        Ok(Box::new(BufReader::with_capacity(CHUNK, decoder)))
    }

    /// Goes by the first characters, since a pipe has no file name.
    pub(super) fn format(&self) -> Result<Format> {
        let mut start = Vec::new();
        self.bytes.reader().and_then(|bytes| bytes.take(4).read_to_end(&mut start)).map_err(unreadable)?;
        if [b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"].iter().any(|magic| start == *magic) {
            let message = "this is a workbook, a zip archive or Parquet: unpack it or save it as CSV";
            return Err(Invalid::new("unreadable_file", message));
        }
        start.clear();
        self.text()?.take(1024).read_to_end(&mut start).map_err(unreadable)?;
        let mut start = start.trim_ascii_start();
        // Looking past a comment or a code fence lets JSON's reader name it as the fault.
        if start.starts_with(b"//") || start.starts_with(b"```") {
            start = start.splitn(2, |&byte| byte == b'\n').last().unwrap_or_default();
        }
        let rest = start.get(1..).unwrap_or_default();
        Ok(match (start.first(), rest.trim_ascii_start().first()) {
            (Some(b'['), Some(b'{' | b']')) => Format::Json,
            (Some(b'{'), Some(b'"')) if matches!(rest[0], b'\r' | b'\n') => Format::Json,
            (Some(b'{'), Some(b'"')) => Format::JsonLines,
            _ => Format::Csv,
        })
    }

    /// A pipe ends in the same way whether its writer finished or died.
    pub(super) fn is_pipe(&self) -> bool {
        matches!(self.bytes, Bytes::File { piped: true, .. })
    }
}

impl Bytes<'_> {
    fn open(path: &Path) -> io::Result<Self> {
        let spool = |pipe: &mut dyn Read| {
            let mut file = tempfile::tempfile()?;
            io::copy(pipe, &mut file).and_then(|_| file.rewind()).map(|()| file)
        };
        let (file, piped) = match path.to_str() {
            Some("-") => (spool(&mut io::stdin())?, true),
            _ if path.metadata()?.is_file() => (File::open(path)?, false),
            _ => (spool(&mut File::open(path)?)?, true),
        };
        let mut magic = Vec::new();
        (&file).take(2).read_to_end(&mut magic)?;
        Ok(Self::File { file, gzip: magic == [0x1f, 0x8b], piped })
    }

    fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match *self {
            Self::Memory(body) => Box::new(body),
            Self::File { ref file, gzip, .. } => {
                let mut file = file;
                file.rewind()?;
                if gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }
            }
        })
    }

    fn encoding(&self) -> io::Result<&'static Encoding> {
        let (mut reader, mut chunk) = (self.reader()?, Vec::new());
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // The detector skips ASCII quickly. Past that, two chunks tell it enough.
        let mut telling = 0;
        while telling < 2 && reader.by_ref().take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
            if let Some((encoding, _)) = Encoding::for_bom(&chunk) {
                return Ok(encoding);
            }
            telling += usize::from(detector.feed(&chunk, chunk.len() < CHUNK));
            chunk.clear();
        }
        Ok(detector.guess(None, Utf8Detection::Allow))
    }
}

impl std::fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let gzip = matches!(self.bytes, Bytes::File { gzip: true, .. });
        write!(f, "{}{}", if gzip { "gzip, " } else { "" }, self.encoding.name())
    }
}
