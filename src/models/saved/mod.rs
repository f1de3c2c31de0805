//! A model's saved form, which is kept apart from the structs that serve.
//!
//! After the magic words and the format come the sections of the rating models, the circles and the ranker. A reader passes
//! over a section or an array that it does not know. A section gets a new version when its arrays change their meaning.

mod first;
mod ids;
mod ranker;
mod ratings;
mod sections;

use std::io::{self, Read};

use super::{Circles, Model, Packed, Ranker, RatingModel};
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
    /// Its rating models are whole, and need a new ranker beside them.
    #[error("the saved model's ranker is of an earlier release")]
    Outdated(Box<RatingModel>),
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
    sections::write(&mut bytes, "circles", VERSION, |section| {
        section
            .one("position", model.circles.position)
            .ids(&model.circles.users)
            .rows("similar", &model.circles.similar.0);
    });
    ranker::write(&mut bytes, &model.ranker);
    bytes
}

/// `scale` is that of the run's report, since the first format does not hold its own.
pub fn decode(mut source: impl Read, scale: Scale) -> Result<Model, Unreadable> {
    let (ratings, circles) = (decode_ratings(&mut source, scale)?, decode_circles(&mut source)?);
    let ranker = decode_ranker(source)?.sharing_ids(&ratings);
    Ok(Model { ratings: ratings.into(), circles: circles.into(), ranker: ranker.into() })
}

/// Reads only the first part, so that a server can drop its old rating models before it reads the rest.
pub fn decode_ratings(mut source: impl Read, scale: Scale) -> Result<RatingModel, Unreadable> {
    let mut head = [0; MAGIC.len() + 1];
    source.read_exact(&mut head)?;
    let sound = |ratings: RatingModel| ratings.is_sound().then_some(ratings).ok_or(Unreadable::Damaged);
    match head.strip_prefix(MAGIC) {
        Some([1]) => Err(Unreadable::Outdated(sound(first::read(source, scale)?)?.into())),
        Some([FORMAT]) => sound(ratings::read(&mut source)?),
        Some([format]) if *format > FORMAT => Err(Unreadable::Newer),
        _ => Err(Unreadable::Damaged),
    }
}

/// Reads what follows the rating models.
pub fn decode_circles(mut source: impl Read) -> Result<Circles, Unreadable> {
    sections::read(&mut source, "circles", VERSION, |section| {
        let (position, users) = (section.one("position")?, section.ids()?);
        Some(Circles { position, users, similar: Packed(section.rows("similar")?) }).filter(Circles::is_sound)
    })
}

/// Reads the last part.
pub fn decode_ranker(mut source: impl Read) -> Result<Ranker, Unreadable> {
    Some(ranker::read(&mut source)?).filter(Ranker::is_sound).ok_or(Unreadable::Damaged)
}
