//! The container of a saved model: named, versioned sections of named arrays, each section with its own checksum.
//!
//! Numbers are little-endian. A text is its length in one byte, then UTF-8.
//!
//! ```text
//! section = name, version: u8, count: u8, array * count, CRC-32 of all that: u32
//! array   = name, bytes in one number: u8, length in bytes: u64, the numbers
//! ```

use std::{collections::BTreeMap, io::Read};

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
        self.bytes.push(align_of::<T>() as u8);
        self.bytes.extend((size_of_val(values) as u64).to_le_bytes());
        self.bytes.extend_from_slice(bytemuck::cast_slice(values));
        self
    }

    pub fn one<T: Pod>(&mut self, name: &str, value: T) -> &mut Self {
        self.array(name, &[value])
    }

    pub fn rows<T: Pod>(&mut self, name: &str, rows: &Rows<T>) -> &mut Self {
        let ends: Vec<u64> = rows.ends().iter().map(|&end| end as u64).collect();
        self.array(&format!("{name}.ends"), &ends).array(name, rows.entries())
    }

    pub fn texts<'t>(&mut self, name: &str, texts: impl IntoIterator<Item = &'t str>) -> &mut Self {
        self.rows(name, &texts.into_iter().map(str::bytes).collect())
    }

    pub fn matrix(&mut self, name: &str, matrix: &Matrix) -> &mut Self {
        let numbers = crate::math::MatrixRows::flat(matrix);
        self.one(&format!("{name}.width"), matrix.ncols() as u32).array(name, numbers)
    }
}

/// By the size of its numbers, so that it can become any array of those without a copy.
enum Array {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
    Longs(Vec<u64>),
}

/// A section that has been read. Its arrays are taken out of it.
pub struct Section {
    pub name: String,
    pub version: u8,
    arrays: BTreeMap<String, Array>,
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

impl Section {
    pub fn read(reader: &mut impl Read) -> Result<Self, Unreadable> {
        let mut summed = CrcReader::new(reader);
        let (name, [version, count]) = (read_name(&mut summed)?, read_one::<[u8; 2]>(&mut summed)?);
        let mut arrays = BTreeMap::new();
        for _ in 0..count {
            let (name, size) = (read_name(&mut summed)?, read_one::<u8>(&mut summed)?);
            let bytes = read_one::<u64>(&mut summed)? as usize;
            let array = match size {
                1 => Array::Bytes(read_numbers(&mut summed, bytes)?),
                2 => Array::Halves(read_numbers(&mut summed, bytes)?),
                4 => Array::Words(read_numbers(&mut summed, bytes)?),
                8 => Array::Longs(read_numbers(&mut summed, bytes)?),
                _ => return Err(Unreadable::Damaged),
            };
            arrays.insert(name, array);
        }
        let checksum = summed.crc().sum();
        (read_one::<u32>(summed.into_inner())? == checksum).ok_or(Unreadable::Damaged)?;
        Ok(Self { name, version, arrays })
    }

    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name)
    }

    pub fn array<T: Pod>(&mut self, name: &str) -> Option<Vec<T>> {
        match self.arrays.remove(name)? {
            Array::Bytes(numbers) => bytemuck::try_cast_vec(numbers).ok(),
            Array::Halves(numbers) => bytemuck::try_cast_vec(numbers).ok(),
            Array::Words(numbers) => bytemuck::try_cast_vec(numbers).ok(),
            Array::Longs(numbers) => bytemuck::try_cast_vec(numbers).ok(),
        }
    }

    pub fn one<T: Pod>(&mut self, name: &str) -> Option<T> {
        self.array(name)?.pop()
    }

    pub fn rows<T: Pod>(&mut self, name: &str) -> Option<Rows<T>> {
        let ends = self.array::<u64>(&format!("{name}.ends"))?.into_iter().map(|end| end as usize).collect();
        Rows::from_parts(ends, self.array(name)?)
    }

    pub fn texts<T>(&mut self, name: &str, read: impl Fn(&str) -> T) -> Option<Vec<T>> {
        self.rows::<u8>(name)?.iter().map(|bytes| str::from_utf8(bytes).ok().map(&read)).collect()
    }

    pub fn matrix(&mut self, name: &str) -> Option<Matrix> {
        let (width, numbers) = (self.one::<u32>(&format!("{name}.width"))? as usize, self.array::<f32>(name)?);
        Matrix::from_shape_vec((numbers.len().checked_div(width)?, width), numbers).ok()
    }
}
