//! What a column can hold, and which names suggest it.

use heck::ToSnakeCase;

use super::{Content, cell::narrow, has_word};

/// Follows a noun in the name of an id, as in `StockCode`.
const ID_WORDS: &str = "id code number num no nr key uuid ref";
const ITEM_IDS: &str = "sku asin isbn ean upc gtin handle slug";
const USERS: &str = "user customer cust client buyer shopper member account visitor reviewer reader viewer listener \
                     player student person profile subscriber consumer";
const ITEMS: &str = "item lineitem product prod article stock sku movie film book track song game anime business recipe \
                     place hotel restaurant venue video course listing content goods";
/// Things with ids that are neither users nor items.
const OTHER_IDS: &str = "order invoice transaction event row line record review rating session store shop category brand \
                         seller vendor payment device request impression recommendation interaction country campaign";
/// A word that starts so makes a time, an amount or a type that of something else than the row's event.
const ASIDES: &str = "birth releas publish sign regist join ship deliver fulfil cancel refund return expir due avg average \
                      mean count total stock inventory discount tax compare cost product payment device customer card content";

#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Role {
    User,
    Item,
    Truster,
    Trustee,
    Rating,
    #[strum(to_string = "timestamp")]
    Time,
    Kind,
    Quantity,
    Value,
    Recommendation,
    Weight,
    Tag,
    /// A JSON object.
    Attributes,
    /// Only files have the roles from here on. This is the price of one unit.
    Price,
    /// The time of day, where it stands apart from the date.
    Clock,
    Order,
    Cancelled,
    /// An order line's text, by which a product without a SKU is found.
    Line,
    Hidden,
}

/// How well a name suits a role, the surest first. Only the usual names have an order among themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Given,
    Usual(usize),
    ByWords,
    /// A name, an address or a session in place of an id.
    StandIn,
    /// The id of a thing that we have no word for.
    SomeId,
}

/// In a file of items, a column `id` comes after `item_id` and `item`, and before `isbn`.
pub(super) const OWN_ID: Fit = Fit::Usual(2);

/// A column's name, whatever its case and punctuation.
pub(super) struct Name {
    pub words: Vec<String>,
    pub joined: String,
}

/// Parts RecBole's `genres:token_seq` into a name and a type.
pub(super) fn without_type(header: &str) -> (&str, Option<&str>) {
    let parts = header.rsplit_once(':').filter(|(_, kind)| has_word("token token_seq float float_seq", kind));
    parts.map_or((header, None), |(name, kind)| (name, Some(kind)))
}

impl Name {
    pub fn new(header: &str) -> Self {
        let words: Vec<String> = narrow(without_type(header).0).to_snake_case().split('_').map(Into::into).collect();
        Self { joined: words.concat(), words }
    }

    pub fn has(&self, list: &str) -> bool {
        self.words.iter().any(|word| has_word(list, word))
    }

    pub fn ends_with(&self, list: &str) -> bool {
        self.words.last().is_some_and(|word| has_word(list, word))
    }

    pub fn is_aside(&self) -> bool {
        self.words.iter().any(|word| ASIDES.split(' ').any(|start| word.starts_with(start)))
    }

    /// The word before one of the endings: `stock` in `StockCode` or `stockcode`.
    fn noun_before(&self, endings: &str) -> Option<&str> {
        let mut words = self.words.iter().rev().filter(|word| !has_word("unique pseudo external", word));
        let last = words.next()?;
        let stem = endings.split(' ').find_map(|ending| last.strip_suffix(ending))?;
        if stem.is_empty() { words.next().map(String::as_str) } else { Some(stem) }
    }
}

impl Role {
    pub const COUNT: usize = Self::Hidden as usize + 1;

    pub fn is_id(self) -> bool {
        self as usize <= Self::Trustee as usize
    }

    pub fn is_documented_for_json(self) -> bool {
        (self as usize) < Self::Price as usize
    }

    fn usual_names(self) -> &'static str {
        match self {
            Self::User => "user customer reviewer memberid accountid visitorid readerid profileid uid username",
            Self::Item => {
                "item product movie book film article track song game anime business recipe sku isbn asin iid"
            }
            Self::Rating => {
                "rating stars score rate starrating bookrating userrating ratingvalue overall ratings vote value eventvalue"
            }
            Self::Time => {
                "timestamp ratedat happenedat time datetime date createdat created createdon ts unixtime eventtime \
                 occurredat reviewdate ratingdate daterated unixreviewtime purchasedat orderdate updatedat"
            }
            Self::Kind => "kind event eventtype action interaction interactiontype type",
            Self::Quantity => "quantity qty units itemquantity orderquantity quantityordered",
            // A plain total may be the whole order's.
            Self::Value => {
                "value revenue linetotal linevalue lineamount itemrevenue eventvalue salesvalue sales amount"
            }
            Self::Price => "price unitprice",
            Self::Clock => "time",
            Self::Order => "orderid ordernumber orderno invoiceno invoice",
            Self::Cancelled => "cancelledat canceledat iscancelled iscanceled",
            Self::Line => "lineitemname",
            Self::Hidden => "ishidden",
            Self::Truster => "truster trustor follower source from fromuser user1 user",
            Self::Trustee => "trustee followee followed following friend trusted target to touser user2 user",
            Self::Weight => "weight trust trustvalue strength value",
            Self::Tag => "tag tags label keyword",
            Self::Recommendation | Self::Attributes => self.into(),
        }
    }

    pub fn fit(self, name: &Name) -> Option<Fit> {
        let place = |joined: &str| self.usual_names().split(' ').position(|usual| usual == joined);
        // Beside `user_id`, a column `user` is likely to hold names.
        let with_id = name.joined.strip_suffix("id").filter(|_| self.is_id()).and_then(place).map(|place| 2 * place);
        let usual = with_id.or_else(|| Some(2 * place(&name.joined)? + 1));
        usual.map(|rank| Fit::Usual(rank + usize::from(Fit::Usual(rank) >= OWN_ID))).or_else(|| self.fit_by_words(name))
    }

    fn fit_by_words(self, name: &Name) -> Option<Fit> {
        let is_of = |nouns, endings| name.noun_before(endings).is_some_and(|noun| has_word(nouns, noun));
        let is_id_of = |nouns| is_of(nouns, ID_WORDS) || (has_word(nouns, &name.joined) && !name.has("stock content"));
        let is_kind_of = |nouns| is_of(nouns, "type kind name") || has_word(nouns, &name.joined);
        let ends_in = |endings: &str| endings.split(' ').any(|ending| name.joined.ends_with(ending));
        let fits = match self {
            Self::User if is_of(USERS, "name email") || name.joined == "email" || is_of("session", "id") => {
                return Some(Fit::StandIn);
            }
            Self::User => is_id_of(USERS),
            Self::Item if is_id_of(ITEMS) || name.ends_with(ITEM_IDS) => true,
            Self::Item if is_of(ITEMS, "name title") => return Some(Fit::StandIn),
            Self::Item => {
                let is_some_id =
                    name.words.len() > 1 && name.ends_with("id") && !name.has(OTHER_IDS) && !name.has(USERS);
                return is_some_id.then_some(Fit::SomeId);
            }
            _ if name.is_aside() || name.ends_with("id") => false,
            Self::Rating => name.has("rating stars score"),
            Self::Time => {
                name.has("date time timestamp datetime dat dt ts")
                    || name.ends_with("at on")
                    || ends_in("date time stamp")
            }
            Self::Kind => {
                is_kind_of("behavior behaviour activity action event interaction") || is_of("feedback", "type kind")
            }
            Self::Quantity => name.ends_with("quantity qty"),
            Self::Value => name.ends_with("revenue"),
            Self::Price => name.has("price"),
            _ => false,
        };
        fits.then_some(Fit::ByWords)
    }
}

impl Content {
    /// The roles that every row needs, then the optional ones.
    pub(super) fn roles(self) -> (&'static [Role], &'static [Role]) {
        use Role::*;
        match self {
            Self::Ratings => (&[User, Item, Rating], &[Time, Clock]),
            Self::Interactions => {
                (&[User, Item], &[Kind, Time, Quantity, Value, Recommendation, Price, Clock, Order, Cancelled, Line])
            }
            Self::Trust => (&[Truster, Trustee], &[Weight]),
            Self::Items => (&[Item], &[Attributes, Hidden]),
            Self::Users => (&[User], &[Attributes]),
            Self::Tags => (&[User, Item, Tag], &[Time]),
        }
    }

    pub(super) fn all_roles(self) -> impl Iterator<Item = Role> + Clone {
        self.roles().0.iter().chain(self.roles().1).copied()
    }

    /// Whether a header might call one of its columns this.
    pub(super) fn knows(self, name: &str) -> bool {
        self.all_roles().any(|role| role.to_string() == name || role.fit(&Name::new(name)).is_some())
    }
}
