//! The container of a saved model: named, versioned sections of named arrays, each section with its own checksum.
//!
//! Numbers are little-endian. A text is its length in one byte, then UTF-8.
//!
//! ```text
//! section = name, version: u8, count: u8, array * count, CRC-32 of all that: u32
//! array   = name, length in bytes: u64, the numbers
//! ```

use std::io::Read;

use bytemuck::Pod;
use flate2::CrcReader;

use super::Unreadable;
use crate::{dataset::Rows, math::Matrix};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are saved as they lie in memory");
/// An array grows by this many bytes at a time, so that a damaged length cannot take all memory.
const STEP: usize = 1 << 20;

/// Appends one section.
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    count_at: usize,
}

fn write_name(bytes: &mut Vec<u8>, name: &str) {
    bytes.push(name.len() as u8);
    bytes.extend(name.as_bytes());
}

pub fn write(bytes: &mut Vec<u8>, name: &str, version: u8, fill: impl FnOnce(&mut Writer)) {
    let start = bytes.len();
    write_name(bytes, name);
    bytes.extend([version, 0]);
    fill(&mut Writer { count_at: bytes.len() - 1, bytes });
    bytes.extend(crc32fast::hash(&bytes[start..]).to_le_bytes());
}

impl Writer<'_> {
    pub fn array<T: Pod>(&mut self, name: &str, values: &[T]) -> &mut Self {
        self.bytes[self.count_at] += 1;
        write_name(self.bytes, name);
        self.bytes.extend((size_of_val(values) as u64).to_le_bytes());
        self.bytes.extend_from_slice(bytemuck::cast_slice(values));
        self
    }

    pub fn one<T: Pod>(&mut self, name: &str, value: T) -> &mut Self {
        self.array(name, &[value])
    }

    pub fn rows<T: Pod>(&mut self, name: &str, rows: &Rows<T>) -> &mut Self {
        self.array(&format!("{name}.ends"), rows.ends()).array(name, rows.entries())
    }

    pub fn texts<'t>(&mut self, name: &str, texts: impl IntoIterator<Item = &'t str>) -> &mut Self {
        self.rows(name, &texts.into_iter().map(str::bytes).collect())
    }

    pub fn matrix(&mut self, name: &str, matrix: &Matrix) -> &mut Self {
        let numbers = crate::math::MatrixRows::flat(matrix);
        self.one(&format!("{name}.width"), matrix.ncols() as u32).array(name, numbers)
    }
}

/// A section that is being read. Its arrays are asked for in the order in which they were written, and go straight to
/// where they will serve.
pub struct Section<'a> {
    source: CrcReader<&'a mut dyn Read>,
    arrays_left: u8,
    /// Why the last array could not be given.
    failure: Option<Unreadable>,
}

fn read_numbers<T: Pod>(reader: &mut impl Read, bytes: usize) -> Result<Vec<T>, Unreadable> {
    let (count, mut numbers) = (bytes / size_of::<T>(), Vec::new());
    // Room that is never written to takes no memory.
    numbers.try_reserve_exact(count).map_err(|_| Unreadable::Damaged)?;
    while numbers.len() < count {
        let done = numbers.len();
        numbers.resize(count.min(done + STEP / size_of::<T>()), T::zeroed());
        reader.read_exact(bytemuck::cast_slice_mut(&mut numbers[done..]))?;
    }
    Ok(numbers)
}

fn read_one<T: Pod>(reader: &mut impl Read) -> Result<T, Unreadable> {
    Ok(read_numbers(reader, size_of::<T>())?[0])
}

fn read_name(reader: &mut impl Read) -> Result<String, Unreadable> {
    let length: u8 = read_one(reader)?;
    String::from_utf8(read_numbers(reader, length.into())?).map_err(|_| Unreadable::Damaged)
}

/// Makes something of the next section of this name, if its version is at most the `known` one.
pub fn read<T>(
    source: &mut dyn Read,
    name: &str,
    known: u8,
    make: impl FnOnce(&mut Section) -> Option<T>,
) -> Result<T, Unreadable> {
    loop {
        let mut source = CrcReader::new(&mut *source as &mut dyn Read);
        let (found, [version, arrays_left]) = (read_name(&mut source)?, read_one::<[u8; 2]>(&mut source)?);
        let mut section = Section { source, arrays_left, failure: None };
        if found == name {
            let made = (version <= known).then(|| make(&mut section));
            section.finish()?;
            return made.ok_or(Unreadable::Newer)?.ok_or(Unreadable::Damaged);
        }
        section.finish()?;
    }
}

impl Section<'_> {
    /// Passes over the arrays before the one of this name, and returns its length in bytes.
    fn seek(&mut self, name: Option<&str>) -> Result<Option<usize>, Unreadable> {
        while self.arrays_left > 0 {
            self.arrays_left -= 1;
            let (found, bytes) = (read_name(&mut self.source)?, read_one::<u64>(&mut self.source)?);
            if Some(&*found) == name {
                return Ok(Some(bytes as usize));
            }
            std::io::copy(&mut self.source.by_ref().take(bytes), &mut std::io::sink())?;
        }
        Ok(None)
    }

    fn finish(mut self) -> Result<(), Unreadable> {
        self.failure.take().map_or_else(|| self.seek(None), Err)?;
        let checksum = self.source.crc().sum();
        (read_one::<u32>(&mut self.source.into_inner())? == checksum).ok_or(Unreadable::Damaged)
    }

    pub fn array<T: Pod>(&mut self, name: &str) -> Option<Vec<T>> {
        let read =
            self.seek(Some(name)).and_then(|bytes| read_numbers(&mut self.source, bytes.ok_or(Unreadable::Damaged)?));
        read.map_err(|failure| self.failure.get_or_insert(failure)).ok()
    }

    pub fn one<T: Pod>(&mut self, name: &str) -> Option<T> {
        self.array(name)?.pop()
    }

    pub fn rows<T: Pod>(&mut self, name: &str) -> Option<Rows<T>> {
        Rows::from_parts(self.array(&format!("{name}.ends"))?, self.array(name)?)
    }

    pub fn texts<T>(&mut self, name: &str, read: impl Fn(&str) -> T) -> Option<Vec<T>> {
        self.rows::<u8>(name)?.iter().map(|bytes| str::from_utf8(bytes).ok().map(&read)).collect()
    }

    pub fn matrix(&mut self, name: &str) -> Option<Matrix> {
        let (width, numbers) = (self.one::<u32>(&format!("{name}.width"))? as usize, self.array::<f32>(name)?);
        Matrix::from_shape_vec((numbers.len() / width.max(1), width), numbers).ok()
    }
}
