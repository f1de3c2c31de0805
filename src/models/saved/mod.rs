//! A model's saved form, which is kept apart from the structs that serve.
//!
//! After the magic words and the format come the sections of the rating models, then those of the ranker. A reader passes
//! over a section or an array that it does not know. A section gets a new version when its arrays change their meaning.

mod first;
mod ids;
mod ranker;
mod ratings;
mod sections;

use std::io::{self, Read};

use super::{Model, Ranker, RatingModel};
use crate::domain::Scale;

const MAGIC: &[u8; 16] = b"tastemaker model";
const FORMAT: u8 = 2;
/// Of every section so far.
const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the saved model is in a newer release's format")]
    Newer,
    #[error("the saved model does not match its checksum, or is damaged")]
    Damaged,
    /// The fault is not the model's.
    #[error(transparent)]
    Source(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        let is_damage = [io::ErrorKind::UnexpectedEof, io::ErrorKind::InvalidData].contains(&error.kind());
        if is_damage { Self::Damaged } else { Self::Source(error) }
    }
}

pub fn encode(model: &Model) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &[FORMAT]].concat();
    ratings::write(&mut bytes, &model.ratings);
    ranker::write(&mut bytes, &model.ranker);
    bytes
}

/// `scale` is that of the run's report, since the first format does not hold its own.
pub fn decode(source: impl Read, scale: Scale) -> Result<Model, Unreadable> {
    let (ratings, rest) = decode_ratings(source, scale)?;
    Ok(Model { ratings: ratings.into(), ranker: rest.ranker()?.into() })
}

/// Reads only the first part, so that a server can drop its old rating models before it reads the ranker.
pub fn decode_ratings<R: Read>(mut source: R, scale: Scale) -> Result<(RatingModel, Rest<R>), Unreadable> {
    let mut head = [0; MAGIC.len() + 1];
    source.read_exact(&mut head)?;
    let (ratings, rest) = match head.strip_prefix(MAGIC) {
        Some([1]) => first::read(source, scale).map(|(ratings, ranker)| (ratings, Rest::Read(ranker.into())))?,
        Some([FORMAT]) => (ratings::read(&mut source)?, Rest::Unread(source)),
        Some([format]) if *format > FORMAT => return Err(Unreadable::Newer),
        _ => return Err(Unreadable::Damaged),
    };
    ratings.is_sound().ok_or(Unreadable::Damaged).map(|()| (ratings, rest))
}

/// What follows the rating models.
pub enum Rest<R> {
    Unread(R),
    Read(Box<Ranker>),
}

impl<R: Read> Rest<R> {
    pub fn ranker(self) -> Result<Ranker, Unreadable> {
        let ranker = match self {
            Self::Unread(mut source) => ranker::read(&mut source)?,
            Self::Read(ranker) => *ranker,
        };
        ranker.is_sound().ok_or(Unreadable::Damaged).map(|()| ranker)
    }
}
