//! Reads a command's files into memory, for `evaluate`.

use std::path::Path;

use super::{Settings, files::Files, reading::Reading};
use crate::{
    dataset::Tables,
    domain::{Change, Edit, Kinds, Scale},
    formats::Content,
};

impl Files {
    /// The rows that an import into an empty store would give, with `train` for the ratings, and the rows of `test`.
    pub fn read_tables(
        &self,
        settings: &Settings,
        train: Option<&Path>,
        test: Option<&Path>,
    ) -> anyhow::Result<(Tables, Vec<Change>)> {
        let files = Self {
            ratings: train.map_or_else(|| self.ratings.clone(), |train| vec![train.to_owned()]),
            ..self.clone()
        };
        let mut reading = Reading::open(&files, settings)?;
        let mut tables = Tables::new(reading.scale(None)?.unwrap_or(Scale::STARS));
        let mut kinds = reading.kinds(Kinds::default());
        reading.read(tables.scale, &kinds, |_, edit| {
            match edit {
                Edit::Rate(rating) => drop(tables.add_rating(&rating)),
                Edit::Interact(interaction) => tables.add_interaction(&interaction),
                Edit::Trust(edge) => tables.add_edge(&edge),
                Edit::Describe { entity, id, patch, .. } => {
                    let attributes = tables.attributes_mut(entity, &id);
                    *attributes = attributes.merged(&patch, &settings.limits)?;
                }
                _ => {}
            }
            Ok(())
        })?;
        tables.drop_repeats();
        let mut held_out = Vec::new();
        if let Some(test) = test {
            reading.turn_to(test, if tables.ratings.is_empty() { Content::Interactions } else { Content::Ratings })?;
            kinds = reading.kinds(kinds);
            reading.read(tables.scale, &kinds, |_, edit| {
                match edit {
                    Edit::Rate(rating) => held_out.push(Change::Rated(rating)),
                    Edit::Interact(interaction) => held_out.push(Change::Interacted(interaction)),
                    _ => {}
                }
                Ok(())
            })?;
        }
        reading.finish()?.iter().for_each(|line| tracing::warn!("{line}"));
        Ok((Tables { kinds, ..tables }, held_out))
    }
}
