//! Decides which column holds what, from the columns' names and first cells, or from the user's names.

use super::{
    Content::{self, Interactions, Items},
    Result,
    cell::{Cell, Record},
    dates, has_word,
    numbers::Marks,
    products::VARIANT_SKU,
    roles::{Fit, Name, OWN_ID, Role, without_type},
};
use crate::domain::{AVAILABLE, DESCRIPTION, EMBEDDING, Invalid, TITLE, quoted};

/// Another program's export: the columns that give it away, and new names for those that would mislead.
struct Maker(Content, &'static str, &'static [(&'static str, &'static str)]);

const MAKERS: [Maker; 5] = [
    // Shopify's orders, and its products in the older and the newer layout.
    Maker(Interactions, "lineitemquantity", &[("order", "name")]),
    Maker(Items, "handle variantsku", &[("item", "handle"), ("hidden", "status"), (DESCRIPTION, "bodyhtml")]),
    Maker(
        Items,
        "urlhandle",
        &[("item", "urlhandle"), ("hidden", "status"), (VARIANT_SKU, "sku"), (DESCRIPTION, "description")],
    ),
    // Gorse's feedback, whose value is no revenue, and its items.
    Maker(Interactions, "feedbacktype", &[("-", "value")]),
    Maker(Items, "ishidden", &[(EMBEDDING, "labelsembedding")]),
];
const TITLES: &str = "title name movietitle booktitle productname producttitle itemname";

#[derive(Debug, Clone, Default)]
pub(super) struct Layout {
    /// As the file or the flag spells them.
    pub names: Vec<String>,
    places: [Option<usize>; Role::COUNT],
    /// The columns without a role that nobody said to ignore. For items and users, these are the attributes.
    pub others: Vec<(usize, String)>,
}

pub(super) fn unclear(message: String) -> Invalid {
    Invalid::new("invalid_columns", message)
}

pub(super) fn no_column(wanted: &str, names: &[String]) -> Invalid {
    unclear(format!("no column {} among {}", quoted(wanted), listed(names)))
}

/// No row is at fault, so skipping rows is no answer.
pub(super) fn question(message: String) -> Invalid {
    Invalid::new("ambiguous_columns", message)
}

pub(super) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(30).map(|name| quoted(name.as_ref())).collect();
    shown.join(", ") + if names.next().is_some() { ", ..." } else { "" }
}

/// Whether any of the cells could be the role's, unless all are empty. A column `watch_time` of durations holds no timestamps.
fn could_hold<'a>(role: Role, cells: impl Iterator<Item = Cell<'a>>) -> Option<bool> {
    let fits: fn(&str) -> bool = match role {
        Role::Time => dates::looks_like_time,
        Role::Clock => |text| text.contains(':') && !dates::is_date(text),
        Role::Price | Role::Quantity => |text| Marks::default().amount(text) != Err("is not a number"),
        _ => return Some(true),
    };
    cells.filter_map(Cell::figure).map(|text| fits(&text)).max()
}

impl Layout {
    pub fn place(&self, role: Role) -> Option<usize> {
        self.places[role as usize]
    }

    pub fn cell<'r>(&self, role: Role, record: &'r Record) -> Cell<'r> {
        self.place(role).map_or(Cell::EMPTY, |column| record.cell(column))
    }

    pub fn id_columns(&self) -> impl Iterator<Item = usize> {
        self.places[..=Role::Trustee as usize].iter().flatten().copied()
    }

    /// For a request's JSON, which must use the documented names and no others.
    pub fn exact(content: Content, names: &[String]) -> Result<Self> {
        let (mut layout, roles) = (Self::default(), content.all_roles().filter(|role| role.is_documented_for_json()));
        for (column, name) in names.iter().enumerate() {
            let Some(role) = roles.clone().find(|role| <&str>::from(role) == name) else {
                let known = Vec::from_iter(roles.map(<&str>::from)).join(", ");
                return Err(Invalid::new("unknown_field", format!("field {} is not one of {known}", quoted(name))));
            };
            if layout.places[role as usize].replace(column).is_some() {
                return Err(Invalid::new("invalid_json", format!("field {} comes twice", quoted(name))));
            }
        }
        let is_required = |role: &Role| content.roles().0.contains(role) || *role == Role::Kind;
        match roles.filter(is_required).find(|&role| layout.place(role).is_none()) {
            Some(role) => Err(Invalid::new("missing_field", format!("field \"{role}\" is missing"))),
            None => Ok(Self { names: names.to_vec(), ..layout }),
        }
    }

    /// For names that stand in for a header. A name that means nothing is a slip, since `-` ignores a column.
    pub fn in_order(content: Content, names: &[String]) -> Result<Self> {
        let is_slip = |name: &&String| content.entity().is_none() && *name != "-" && !content.knows(name);
        if let Some(name) = names.iter().find(is_slip) {
            let known = Vec::from_iter(content.all_roles().map(<&str>::from)).join(", ");
            return Err(unclear(format!("the column name {} is not one of {known} or -", quoted(name))));
        }
        Self::named(content, names, &Vec::from_iter(names.iter().map(|name| (name.clone(), name.clone()))), &[])
    }

    /// For a header with some of the rows below it, or for an object's keys with that object.
    pub fn named(content: Content, names: &[String], renames: &[(String, String)], rows: &[Record]) -> Result<Self> {
        let written: Vec<_> = names.iter().map(|name| Name::new(name)).collect();
        let has = |sign: &str| written.iter().any(|name| name.joined == sign);
        let makers = MAKERS.iter().filter(|Maker(of, signs, _)| *of == content && signs.split(' ').all(has));
        let renamed = |column: usize| {
            let given =
                renames.iter().find(|(_, old)| old.eq_ignore_ascii_case(&names[column])).map(|(new, _)| new.as_str());
            let is_left_open = |new: &str| new == "-" || renames.iter().all(|(given, _)| given != new);
            let mut known = makers.clone().flat_map(|Maker(.., renames)| *renames);
            given.or_else(|| Some(known.find(|(new, old)| *old == written[column].joined && is_left_open(new))?.0))
        };
        let renamed: Vec<_> = (0..names.len()).map(renamed).collect();
        let meant: Vec<&str> =
            names.iter().zip(&renamed).map(|(name, new)| new.unwrap_or(without_type(name).0).trim()).collect();
        let (split, is_entity) = (Vec::from_iter(meant.iter().map(|name| Name::new(name))), content.entity().is_some());
        let mut layout = Self { names: names.to_vec(), ..Self::default() };
        for role in content.all_roles() {
            let rank = |column: usize| {
                let (name, is_renamed) = (&split[column], renamed[column].is_some());
                let fit = match role.fit(name) {
                    _ if is_renamed && meant[column] == <&str>::from(role) => Fit::Given,
                    _ if is_entity && role.is_id() && name.joined == "id" => OWN_ID,
                    // Further on, such an id is likelier that of an author or a maker.
                    Some(Fit::SomeId) if is_entity && column > 0 => return None,
                    fit => fit?,
                };
                let cells_fit =
                    if is_renamed { Some(true) } else { could_hold(role, rows.iter().map(|row| row.cell(column))) };
                let is_guess = fit >= Fit::ByWords || matches!(role, Role::Price | Role::Clock);
                let rank = (!is_renamed || fit >= Fit::ByWords, cells_fit == Some(false), fit);
                (!is_guess || cells_fit == Some(true)).then_some(rank)
            };
            let free = (0..names.len()).filter(|&column| !layout.places.contains(&Some(column)));
            let mut fitting: Vec<_> = free.filter_map(|column| Some((rank(column)?, column))).collect();
            fitting.sort_unstable();
            let either = |first: usize, second: usize| match split[first].joined == split[second].joined {
                true => question(format!("two columns are named {}", quoted(&names[first]))),
                false => {
                    question(format!("the {role} could be {} or {}", quoted(&names[first]), quoted(&names[second])))
                }
            };
            layout.places[role as usize] = match fitting[..] {
                _ if role == Role::Price && layout.place(Role::Value).is_some() => None,
                [(best, first), (next, second), ..] if best == next => return Err(either(first, second)),
                // One of the two refers to another table, as in `id,movie_id,genre` or `id,account_id,age`.
                [((true, _, OWN_ID), first), ((.., Fit::Usual(_)), second), ..]
                    if split[second].joined.ends_with("id") =>
                {
                    return Err(either(first, second));
                }
                [] if content.roles().0.contains(&role) => {
                    return Err(unclear(format!("no {role} column among {}", listed(names))));
                }
                _ => fitting.first().map(|(_, column)| *column),
            };
        }
        let title = TITLES.split(' ').find_map(|title| split.iter().position(|name| name.joined == title));
        let attribute = |column: usize| match &split[column].joined {
            _ if Some(column) == layout.place(Role::Hidden) => without_type(&names[column]).0,
            _ if is_entity && Some(column) == title => TITLE,
            joined if is_entity && has_word("available isavailable", joined) => AVAILABLE,
            _ => meant[column],
        };
        let is_free = |&column: &usize| !layout.places[..Role::Hidden as usize].contains(&Some(column));
        // The last two are what pandas calls its row numbers.
        let is_kept = |&column: &usize| !["", "-", "Unnamed: 0", "__index_level_0__"].contains(&meant[column]);
        let others =
            (0..names.len()).filter(is_free).filter(is_kept).map(|column| (column, attribute(column).to_owned()));
        Ok(Self { others: others.collect(), ..layout })
    }

    /// Says which column was taken for what.
    pub fn describe(&self, content: Content) -> String {
        let taken = |role: Role| match &self.names[self.place(role)?] {
            name if name == <&str>::from(role) => Some(name.clone()),
            name => Some(format!("{role} = {}", quoted(name))),
        };
        let taken = Vec::from_iter(content.all_roles().filter_map(taken)).join(", ");
        match content.entity().is_some() || self.others.is_empty() {
            true => taken,
            false => format!("{taken}; ignored {}", listed(self.others.iter().map(|(_, name)| name))),
        }
    }
}
