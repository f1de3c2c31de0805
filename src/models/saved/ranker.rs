//! The saved form of the ranker.

use std::io::Read;

use super::{Unreadable, VERSION, sections};
use crate::models::{Ranker, ranker::Packed};

pub fn write(bytes: &mut Vec<u8>, ranker: &Ranker) {
    sections::write(bytes, "segments", VERSION, |section| {
        section.vocabulary(&ranker.user_vocabulary).rows("items", &ranker.segments);
    });
    sections::write(bytes, "ranker", VERSION, |section| {
        section
            .scale(ranker.scale)
            .ids(&ranker.items)
            .vocabulary(&ranker.item_vocabulary)
            .rows("links", &ranker.links.0);
        section.one("mix", ranker.mix).one("penalty", ranker.penalty).array("steps", &ranker.steps);
    });
}

pub fn read(source: &mut dyn Read) -> Result<Ranker, Unreadable> {
    let (user_vocabulary, segments) =
        sections::read(source, "segments", VERSION, |section| section.vocabulary().zip(section.rows("items")))?;
    sections::read(source, "ranker", VERSION, |section| {
        Some(Ranker {
            scale: section.scale()?,
            items: section.ids()?,
            item_vocabulary: section.vocabulary()?,
            links: Packed(section.rows("links")?),
            mix: section.one("mix")?,
            penalty: section.one("penalty")?,
            steps: section.array("steps")?,
            user_vocabulary,
            segments,
        })
    })
}
