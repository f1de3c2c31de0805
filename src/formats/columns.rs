//! Decides which column holds what, from the usual names or from the user's.

use std::{convert::Infallible, str::FromStr};

use super::{Content, Result};
use crate::domain::{AVAILABLE, Invalid, TITLE, quoted};

/// In a file of items, a column `id` ranks after `item_id` and `item`, and before `isbn`.
const ID_RANK: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    User,
    Item,
    Rating,
    Time,
    Kind,
    Quantity,
    Value,
    Recommendation,
    Truster,
    Trustee,
    Weight,
    Tag,
    /// A JSON object.
    Attributes,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Item => "item",
            Self::Rating => "rating",
            Self::Time => "timestamp",
            Self::Kind => "kind",
            Self::Quantity => "quantity",
            Self::Value => "value",
            Self::Recommendation => "recommendation",
            Self::Truster => "truster",
            Self::Trustee => "trustee",
            Self::Weight => "weight",
            Self::Tag => "tag",
            Self::Attributes => "attributes",
        }
    }

    /// Its usual names in [`simplified`] form, the surest first.
    fn aliases(self) -> &'static str {
        match self {
            Self::User => "user customer reviewer memberid accountid visitorid readerid profileid uid username",
            Self::Item => {
                "item product movie book film article track song game anime business recipe sku isbn asin iid"
            }
            Self::Rating => {
                "rating stars score rate starrating bookrating userrating ratingvalue overall ratings vote value"
            }
            Self::Time => {
                "timestamp ratedat happenedat time datetime date createdat created createdon ts unixtime eventtime \
                 occurredat reviewdate ratingdate daterated unixreviewtime purchasedat orderdate updatedat"
            }
            Self::Kind => "kind event eventtype action interaction interactiontype type",
            Self::Quantity => "quantity qty units itemquantity orderquantity quantityordered",
            // A price is that of one unit, and a plain total may be the whole order's.
            Self::Value => {
                "value revenue linetotal linevalue lineamount itemrevenue eventvalue salesvalue sales amount"
            }
            Self::Recommendation => "recommendation",
            Self::Truster => "truster trustor follower source from fromuser user1 user",
            Self::Trustee => "trustee followee followed following friend trusted target to touser user2 user",
            Self::Weight => "weight trust trustvalue strength value",
            Self::Tag => "tag tags label keyword",
            Self::Attributes => "attributes",
        }
    }

    /// The lower, the surer that a column of this name has this role.
    fn rank(self, simple: &str) -> Option<usize> {
        let stem = simple.strip_suffix("id").filter(|_| self.is_id());
        let place = |name: &str| self.aliases().split(' ').position(|alias| alias == name);
        // Beside `user_id`, a column `user` is likely to hold names.
        let rank = stem.and_then(place).map(|place| 2 * place).or_else(|| Some(2 * place(simple)? + 1))?;
        Some(if rank < ID_RANK { rank } else { rank + 1 })
    }

    fn is_id(self) -> bool {
        matches!(self, Self::User | Self::Item | Self::Truster | Self::Trustee)
    }
}

impl Content {
    /// The roles that every row needs, then the optional ones.
    pub(super) fn roles(self) -> (&'static [Role], &'static [Role]) {
        use Role::*;
        match self {
            Self::Ratings => (&[User, Item, Rating], &[Time]),
            Self::Interactions => (&[User, Item], &[Kind, Time, Quantity, Value, Recommendation]),
            Self::Trust => (&[Truster, Trustee], &[Weight]),
            Self::Items => (&[Item], &[Attributes]),
            Self::Users => (&[User], &[Attributes]),
            Self::Tags => (&[User, Item, Tag], &[Time]),
        }
    }

    pub(super) fn all_roles(self) -> impl Iterator<Item = Role> {
        let (required, optional) = self.roles();
        required.iter().chain(optional).copied()
    }

    /// Whether a header might call one of its columns this.
    pub(super) fn knows(self, name: &str) -> bool {
        let simple = simplified(name);
        self.all_roles().any(|role| role.rank(&simple).is_some())
    }
}

/// In lower case, without spaces or punctuation.
pub(super) fn simplified(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A column flag's value.
#[derive(Debug, Clone)]
pub enum ColumnNames {
    /// `user,item,-,rating`: every column in order, with `-` for one to ignore.
    InOrder(Vec<String>),
    /// `user=Buyer,-=Notes`: new names for some of a header's.
    Renamed(Vec<(String, String)>),
}

impl FromStr for ColumnNames {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let pair = |part: &str| part.split_once('=').map(|(new, old)| (new.trim().into(), old.trim().into()));
        let in_order = || Self::InOrder(text.split(',').map(|name| name.trim().into()).collect());
        Ok(text.split(',').map(pair).collect::<Option<_>>().map_or_else(in_order, Self::Renamed))
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Layout {
    /// As the file or the flag spells them.
    pub names: Vec<String>,
    places: [Option<usize>; Role::Attributes as usize + 1],
    /// The other columns of items or users, with the names of their attributes.
    pub attributes: Vec<(usize, String)>,
}

pub(super) fn unclear(message: String) -> Invalid {
    Invalid::new("invalid_columns", message)
}

pub(super) fn listed<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(30).map(|name| quoted(name.as_ref())).collect();
    shown.join(", ") + if names.len() > shown.len() { ", ..." } else { "" }
}

impl Layout {
    pub fn place(&self, role: Role) -> Option<usize> {
        self.places[role as usize]
    }

    pub fn holds_ids(&self, content: Content, column: usize) -> bool {
        content.all_roles().any(|role| role.is_id() && self.place(role) == Some(column))
    }

    /// For a request's JSON, which must use the documented names and no others.
    pub fn exact(content: Content, names: &[String]) -> Result<Self> {
        let mut layout = Self::default();
        for (column, name) in names.iter().enumerate() {
            let Some(role) = content.all_roles().find(|role| role.name() == name) else {
                let known = content.all_roles().map(Role::name).collect::<Vec<_>>().join(", ");
                return Err(Invalid::new("unknown_field", format!("field {} is not one of {known}", quoted(name))));
            };
            if layout.places[role as usize].replace(column).is_some() {
                return Err(Invalid::new("invalid_json", format!("field {} comes twice", quoted(name))));
            }
        }
        let is_required = |role: &Role| content.roles().0.contains(role) || *role == Role::Kind;
        match content.all_roles().filter(is_required).find(|&role| layout.place(role).is_none()) {
            Some(role) => Err(Invalid::new("missing_field", format!("field \"{}\" is missing", role.name()))),
            None => Ok(Self { names: names.to_vec(), ..layout }),
        }
    }

    /// For a header, or the keys of an object in a file.
    pub fn named(content: Content, names: &[String], given: Option<&ColumnNames>) -> Result<Self> {
        let renames = if let Some(ColumnNames::Renamed(renames)) = given { &renames[..] } else { &[] };
        let renamed = |name: &str| renames.iter().find(|(_, old)| old.eq_ignore_ascii_case(name)).map(|(new, _)| new);
        let meant: Vec<&str> = names.iter().map(|name| renamed(name).unwrap_or(name).trim()).collect();
        let simple: Vec<String> = meant.iter().map(|name| simplified(name)).collect();
        let mut layout = Self { names: names.to_vec(), ..Self::default() };
        for role in content.all_roles() {
            let rank = |column: usize| {
                let is_own_id = content.entity().is_some() && role.is_id() && simple[column] == "id";
                let rank = if is_own_id { Some(ID_RANK) } else { role.rank(&simple[column]) };
                Some((renamed(&names[column]).is_none(), rank?))
            };
            let free = (0..names.len()).filter(|&column| !layout.places.contains(&Some(column)));
            let mut fitting: Vec<_> = free.filter_map(|column| Some((rank(column)?, column))).collect();
            fitting.sort_unstable();
            match fitting[..] {
                [(best, first), (next, second), ..] if best == next && simple[first] == simple[second] => {
                    return Err(unclear(format!("two columns are named {}", quoted(&names[first]))));
                }
                // One of the two refers to another table, as in `id,movie_id,genre` or `id,account_id,age`.
                [((true, ID_RANK), first), ((true, _), second), ..]
                    if content.entity().is_some() && simple[first] == "id" && simple[second].ends_with("id") =>
                {
                    let either = [&names[first], &names[second]].map(|name| quoted(name)).join(" or ");
                    return Err(unclear(format!("the {}'s id could be {either}", role.name())));
                }
                [(_, column), ..] => layout.places[role as usize] = Some(column),
                [] if content.roles().0.contains(&role) => {
                    return Err(unclear(format!("no {} column among {}", role.name(), listed(names))));
                }
                [] => {}
            }
        }
        if content.entity().is_some() {
            let titles = ["title", "name", "movietitle", "booktitle", "productname", "producttitle", "itemname"];
            let title = titles.iter().find_map(|title| simple.iter().position(|name| name == title));
            let attribute = |column: usize| match simple[column].as_str() {
                _ if Some(column) == title => TITLE,
                "available" | "isavailable" => AVAILABLE,
                _ => meant[column],
            };
            // pandas writes its row numbers under no name, and reads that back as "Unnamed: 0".
            let is_kept = |&column: &usize| !["", "-", "Unnamed: 0"].contains(&meant[column]);
            let others = (0..names.len()).filter(|&column| !layout.places.contains(&Some(column))).filter(is_kept);
            layout.attributes = others.map(|column| (column, attribute(column).to_owned())).collect();
        }
        Ok(layout)
    }

    /// For names that stand in for a header. A name that means nothing is a slip, since `-` ignores a column.
    pub fn in_order(content: Content, names: &[String]) -> Result<Self> {
        let is_slip = |name: &&String| content.entity().is_none() && *name != "-" && !content.knows(name);
        if let Some(name) = names.iter().find(is_slip) {
            let known = content.all_roles().map(Role::name).collect::<Vec<_>>().join(", ");
            return Err(unclear(format!("the column name {} is not one of {known} or -", quoted(name))));
        }
        Self::named(content, names, None)
    }

    /// Says which column was taken for what.
    pub fn describe(&self, content: Content) -> String {
        let taken = |role: Role| {
            let column = self.place(role)?;
            Some(match &self.names[column] {
                name if name == role.name() => name.clone(),
                name => format!("{} = {}", role.name(), quoted(name)),
            })
        };
        let taken = content.all_roles().filter_map(taken).collect::<Vec<_>>().join(", ");
        let is_ignored = |&(column, name): &(usize, &String)| {
            content.entity().is_none() && !self.places.contains(&Some(column)) && !["", "-"].contains(&name.as_str())
        };
        let ignored: Vec<_> = self.names.iter().enumerate().filter(is_ignored).map(|(_, name)| name).collect();
        if ignored.is_empty() { taken } else { format!("{taken}; ignored {}", listed(&ignored)) }
    }
}
