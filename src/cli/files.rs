//! The flags that name files and say how to read them, for `import` and `evaluate`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use encoding_rs::Encoding;

use super::folders;
use crate::{
    domain::{PURCHASE, Scale},
    formats::{ColumnNames, Content, DateOrder, DeclaredType, Group, Hints, Manifest},
};

#[derive(Debug, Clone, Default, Args)]
pub struct Files {
    /// An export, or a folder with files named ratings, interactions, trust, items, users or tags
    #[arg(value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// What a shell makes of `--interactions orders/*.csv`, after the first two.
    #[arg(hide = true)]
    pub further: Vec<PathBuf>,
    /// Rows of user, item, rating and perhaps a time. Any FILE may be a folder of such files, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub ratings: Vec<PathBuf>,
    /// Events or order lines: user, item, and perhaps a kind, a time, a quantity, and a value or a price
    #[arg(long, value_name = "FILE")]
    pub interactions: Vec<PathBuf>,
    /// Rows of truster, trustee and perhaps a weight
    #[arg(long, value_name = "FILE")]
    pub trust: Option<PathBuf>,
    /// Items and their attributes. May be repeated
    #[arg(long, value_name = "FILE")]
    pub items: Vec<PathBuf>,
    /// Users and their attributes. May be repeated
    #[arg(long, value_name = "FILE")]
    pub users: Vec<PathBuf>,
    /// Rows of user, item and tag, which give both sides a `tags` attribute
    #[arg(long, value_name = "FILE")]
    pub tags: Option<PathBuf>,
    /// The range of the ratings, such as 1..5 [default: the store's, else the file's]
    #[arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true)]
    pub scale: Option<Scale>,
    /// The rating that means "had it, did not rate it". Such rows become interactions
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub unrated: Option<String>,
    /// The kind of --unrated rows, and of interactions without a kind column [default: purchase]
    #[arg(long)]
    pub kind: Option<String>,
    /// The ratings' columns in order, as user,item,-,rating, or by their headers, as user=Buyer,rating=Mark
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub columns: Option<ColumnNames>,
    /// The same for --interactions: user, item, kind, timestamp, quantity, value, price
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub interaction_columns: Option<ColumnNames>,
    /// The same for --trust: truster, trustee, weight
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub trust_columns: Option<ColumnNames>,
    /// The same for --items: item, and names of attributes. The first goes with the first file, and so on
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub item_columns: Vec<ColumnNames>,
    /// The same for --users: user, and names of attributes
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub user_columns: Vec<ColumnNames>,
    /// The same for --tags: user, item, tag
    #[arg(long, value_name = "NAMES", allow_hyphen_values = true)]
    pub tag_columns: Option<ColumnNames>,
    /// Attributes' types, such as zip=text,authors=list: text, number, decimal-comma, boolean, date or list
    #[arg(long, value_name = "NAME=TYPE", value_delimiter = ',')]
    pub types: Vec<DeclaredType>,
    /// Makes one list of 0/1 columns, such as genres=Action..Western. May be repeated
    #[arg(long, value_name = "NAME=COLUMNS")]
    pub group: Vec<Group>,
    /// Whether 03/04/2021 has the day or the month first [default: what the file's other dates show]
    #[arg(long, value_name = "dmy|mdy")]
    pub date_order: Option<DateOrder>,
    /// Such as windows-1252 [default: what the bytes suggest]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// Goes on past bad rows, and writes them to a file
    #[arg(long)]
    pub skip_bad_rows: bool,
    /// Where skipped rows go [default: bad-rows.csv]
    #[arg(long, value_name = "FILE", requires = "skip_bad_rows")]
    pub bad_rows: Option<PathBuf>,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("write a name such as utf-8, utf-16le or windows-1252")
}

/// A file to read, and how.
pub(super) struct Input {
    pub path: PathBuf,
    pub content: Content,
    pub hints: Hints,
    /// How many rows the manifest says that it has.
    pub promised: Option<u64>,
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.folder.is_none() && self.flags().iter().all(|(_, paths, _)| paths.is_empty())
    }

    fn flags(&self) -> [(Content, &[PathBuf], &[ColumnNames]); 6] {
        [
            (Content::Ratings, &self.ratings, self.columns.as_slice()),
            (Content::Interactions, &self.interactions, self.interaction_columns.as_slice()),
            (Content::Trust, self.trust.as_slice(), self.trust_columns.as_slice()),
            (Content::Items, &self.items, &self.item_columns),
            (Content::Users, &self.users, &self.user_columns),
            (Content::Tags, self.tags.as_slice(), self.tag_columns.as_slice()),
        ]
    }

    /// Gives each file that stands without a flag to the flag whose first file's name starts most like its own.
    pub(super) fn with_further_files(mut self) -> anyhow::Result<Self> {
        let loose = self.folder.take().into_iter().chain(std::mem::take(&mut self.further));
        let (files, mut folders): (Vec<_>, Vec<_>) = loose.partition(|path| path.is_file());
        self.folder = folders.pop();
        ensure!(
            folders.is_empty(),
            "{} is no file, and only one folder can stand without a flag",
            folders[0].display()
        );
        for file in files {
            let (name, mut flags) =
                (file.to_string_lossy(), [&mut self.ratings, &mut self.interactions, &mut self.items, &mut self.users]);
            let shared_start = |paths: &Vec<PathBuf>| {
                Some(
                    paths
                        .first()?
                        .to_string_lossy()
                        .chars()
                        .zip(name.chars())
                        .take_while(|(one, other)| one == other)
                        .count(),
                )
            };
            flags.sort_by_key(|paths| shared_start(paths));
            let [.., second, nearest] = flags;
            ensure!(
                shared_start(nearest) > shared_start(second),
                "{name} is a file: say what it holds, as in --ratings FILE"
            );
            nearest.push(file);
        }
        Ok(self)
    }

    /// The files that flags name, and the folder's for the other kinds.
    pub(super) fn inputs(&self, manifest: Option<&Manifest>) -> anyhow::Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for (content, named, columns) in self.flags() {
            let promised =
                manifest.and_then(|manifest| manifest.rows.get(&content)).copied().filter(|_| named.is_empty());
            let paths = match &self.folder {
                Some(folder) if promised.is_some() => vec![folder.join(Manifest::file_of(content))],
                Some(folder) if named.is_empty() => folders::find(folder, content)?,
                _ => named.to_vec(),
            };
            let flag = columns_flag(content);
            ensure!(columns.len() <= paths.len(), "{flag} has no file of {} to go with", content.name());
            for (place, path) in paths.into_iter().enumerate() {
                let hints = Hints {
                    columns: columns.get(if content.entity().is_some() { place } else { 0 }).cloned(),
                    date_order: self.date_order,
                    types: self.types.clone(),
                    groups: self.group.clone(),
                    unrated: self.unrated.clone(),
                    kind: Some(self.kind.as_deref().unwrap_or(PURCHASE).into()),
                    is_kind_chosen: self.kind.is_some(),
                    is_export: promised.is_some(),
                };
                let parts = folders::parts(path)?.into_iter();
                inputs.extend(parts.map(|path| Input { path, content, hints: hints.clone(), promised }));
            }
        }
        ensure!(
            !inputs.is_empty(),
            "no file to read: give --ratings FILE, --interactions FILE (or a folder of them), or a folder with a file such as ratings.csv"
        );
        let piped = inputs.iter().filter(|input| input.path == Path::new("-"));
        ensure!(piped.count() <= 1, "only one file can come from standard input");
        Ok(inputs)
    }
}

pub(super) fn columns_flag(content: Content) -> String {
    match content {
        Content::Ratings => "--columns".into(),
        _ => format!("--{}-columns", content.name().trim_end_matches('s')),
    }
}
