//! What a first pass over the rows finds, which no single row can tell.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::{
    Content, Hints, Histogram, Result,
    cell::{Form, Record},
    columns::{Layout, question, unclear},
    dates::{self, Calendar},
    has_word,
    numbers::Marks,
    roles::{Name, Role},
    row::kind_name,
    types::Column,
};
use crate::domain::{Time, quoted};

/// A column with more values than this, or longer ones, holds something other than kinds of interaction.
const MOST_KINDS: usize = 100;
const KIND_BYTES: usize = 64;
/// The rows in which unused columns are looked at.
const WATCHED_ROWS: u64 = 1000;
const EVENTS: &str = "view viewed seen pageview pv click clicked cart addtocart buy bought purchase purchased \
                      transaction dismiss dismissed hide hidden like liked dislike disliked skip skipped fav favorite wishlist";

#[derive(Default)]
pub(super) struct Survey {
    /// Good and bad ones together.
    pub rows: u64,
    /// That of the first row.
    pub layout: Option<Layout>,
    pub ratings: Histogram,
    pub kinds: BTreeSet<SmolStr>,
    pub calendar: Calendar,
    pub marks: Marks,
    pub attributes: Vec<Column>,
    /// By role: whether every id so far is written like `17850.0`.
    pub has_float_ids: [Option<bool>; Role::COUNT],
    unused: BTreeMap<String, Unused>,
}

/// How many of an ignored column's cells are filled, and how many look like a time or a kind.
#[derive(Default)]
struct Unused {
    filled: u64,
    times: u64,
    kinds: u64,
}

impl Survey {
    pub fn add(&mut self, record: &Record, layout: &Layout, content: Content, hints: &Hints) -> Result<()> {
        self.layout.get_or_insert_with(|| layout.clone());
        let cell = |role| layout.cell(role, record);
        for &role in content.roles().0.iter().filter(|role| role.is_id() && !hints.is_export) {
            let has_floats = &mut self.has_float_ids[role as usize];
            if *has_floats != Some(false) && !cell(role).is_missing() {
                *has_floats = Some(cell(role).without_zero_fraction().is_some());
            }
        }
        let is_unrated = content == Content::Ratings && hints.is_unrated(cell(Role::Rating));
        if content == Content::Ratings && !is_unrated {
            self.ratings.extend(cell(Role::Rating).number());
        }
        if content == Content::Interactions || is_unrated {
            self.add_kind(record, layout, hints)?;
            let amounts = [Role::Quantity, Role::Value, Role::Price].map(|role| layout.place(role));
            amounts.into_iter().flatten().for_each(|column| self.marks.add(record.cell(column).text));
        }
        if let Some(time) = cell(Role::Time).figure() {
            self.calendar.add(&time);
        }
        self.attributes.iter_mut().for_each(|column| column.add(record.cell(column.place), &mut self.marks));
        if self.rows <= WATCHED_ROWS && matches!(content, Content::Ratings | Content::Interactions) {
            self.watch(record, layout, content == Content::Interactions && !hints.is_kind_chosen);
        }
        Ok(())
    }

    /// A number is likelier a rating or a count than a new kind.
    fn add_kind(&mut self, record: &Record, layout: &Layout, hints: &Hints) -> Result<()> {
        let name = match layout.place(Role::Kind).map(|column| record.cell(column)) {
            Some(cell) if cell.is_blank() || cell.form == Form::Json => return Ok(()),
            Some(cell) => kind_name(cell, hints),
            None => hints.kind.as_deref().unwrap_or_default().into(),
        };
        let is_name =
            || name.starts_with(char::is_alphabetic) && name.len() <= KIND_BYTES && !name.contains(char::is_control);
        if !self.kinds.contains(&*name) && is_name() {
            self.kinds.insert(name.into());
        }
        let too_many = || unclear(format!("the column of kinds has more than {MOST_KINDS} different values"));
        (self.kinds.len() <= MOST_KINDS).ok_or_else(too_many)
    }

    fn watch(&mut self, record: &Record, layout: &Layout, needs_kind: bool) {
        let (lacks_time, lacks_kind) =
            (layout.place(Role::Time).is_none(), needs_kind && layout.place(Role::Kind).is_none());
        for (column, header) in layout.others.iter().filter(|_| lacks_time || lacks_kind) {
            let Some(text) = record.cell(*column).figure() else { continue };
            let (name, unused) = (Name::new(header), self.unused.entry(header.clone()).or_default());
            let is_code =
                name.joined.ends_with("id") || name.has("code number no ref key phone sku ean upc isbn barcode");
            let is_named_a_kind = name.has("type kind label clicked") && !name.is_aside();
            unused.filled += 1;
            unused.times += u64::from(lacks_time && !is_code && dates::looks_like_time(&text) && !is_future(&text));
            unused.kinds += u64::from(lacks_kind && (is_named_a_kind || has_word(EVENTS, &Name::new(&text).joined)));
        }
    }

    /// Without its times or kinds a file would load, as undated rows or as purchases only.
    pub fn check_unused(&self) -> Result<()> {
        let doubt = self.unused.iter().find_map(|(name, Unused { filled, times, kinds })| {
            let role = [(Role::Time, 2 * times > *filled), (Role::Kind, 20 * kinds > *filled)]
                .into_iter()
                .find(|(_, is)| *is)?
                .0;
            let header = quoted(name);
            Some(question(format!("is the column {header} the {role}? Its cells suggest so, but its name does not")))
        });
        doubt.map_or(Ok(()), Err)
    }
}

/// Long codes such as barcodes read as times that have yet to come.
fn is_future(text: &str) -> bool {
    Calendar::default().read(text).is_ok_and(|time| time > Time::now())
}
