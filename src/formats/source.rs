//! Bytes that can be read more than once: a file, a pipe's contents or an upload.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Result, unreadable};

const CHUNK: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Format {
    /// One object or an array.
    #[strum(to_string = "JSON")]
    Json,
    #[strum(to_string = "JSON Lines")]
    JsonLines,
    /// With any of the usual separators.
    #[strum(to_string = "text")]
    Csv,
    Parquet,
}

pub struct Source<'a> {
    pub(super) bytes: Bytes<'a>,
    pub(super) encoding: &'static Encoding,
    pub(super) format: Format,
}

pub(super) enum Bytes<'a> {
    Memory(&'a [u8]),
    File { file: File, gzip: bool, piped: bool },
}

impl<'a> Source<'a> {
    /// `-` is standard input. The format goes by the first bytes, since a pipe has no file name.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let bytes = Bytes::open(path).map_err(unreadable)?;
        let magic = start_of(bytes.reader().map_err(unreadable)?, 4)?;
        let source = match &magic[..] {
            b"PAR1" => return Ok(Self { bytes, encoding: UTF_8, format: Format::Parquet }),
            b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" => {
                return Err(unreadable("this is a workbook or a zip archive: unpack it or save it as CSV"));
            }
            _ => Self::decoded(bytes, encoding, Format::Csv)?,
        };
        let start = start_of(source.text()?, 1024)?;
        let mut start = start.trim_ascii_start();
        if start.starts_with(b"//") || start.starts_with(b"```") {
            start = start.splitn(2, |&byte| byte == b'\n').last().unwrap_or_default();
        }
        let rest = start.get(1..).unwrap_or_default();
        let format = match (start.first(), rest.trim_ascii_start().first()) {
            (Some(b'['), Some(b'{' | b']')) => Format::Json,
            (Some(b'{'), Some(b'"')) if matches!(rest[0], b'\r' | b'\n') => Format::Json,
            (Some(b'{'), Some(b'"')) => Format::JsonLines,
            _ => Format::Csv,
        };
        Ok(Self { format, ..source })
    }

    pub(super) fn decoded(bytes: Bytes<'a>, encoding: Option<&'static Encoding>, format: Format) -> Result<Self> {
        let encoding = encoding.map_or_else(|| bytes.encoding(), Ok).map_err(unreadable)?;
        Ok(Self { bytes, encoding, format })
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

    /// Whether the first line holds this text.
    pub fn first_line_has(&self, text: &str) -> Result<bool> {
        let start = start_of(self.text()?, CHUNK)?;
        Ok(String::from_utf8_lossy(&start).lines().next().is_some_and(|line| line.contains(text)))
    }
}

pub(super) fn start_of(reader: impl Read, length: usize) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(length as u64).read_to_end(&mut start).map(|_| start).map_err(unreadable)
}

impl Bytes<'_> {
    /// A pipe is first copied to a temporary file.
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
