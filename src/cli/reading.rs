//! Reads a command's files into edits, and reports the rows that are bad.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};

use super::{
    Settings,
    files::{Files, Input, columns_flag},
};
use crate::{
    domain::{Edit, Invalid, Kinds, Scale, Time, quoted},
    formats::{BadRow, Catalogue, Content, CsvWriter, Histogram, Manifest, Products, Row, Rules, Source, Table},
};

/// Reading stops after this many bad rows, unless they are being skipped.
const SHOWN: usize = 10;
/// For the database and the temporary files.
const SPARE_FILES: usize = 256;

pub(super) struct Reading {
    files: Files,
    settings: Settings,
    pub manifest: Option<Manifest>,
    pub tables: Vec<(Input, Table<'static>)>,
    pub bad_rows: BadRows,
    pub products: Products,
    /// How many lines were left out, by the reason.
    left_out: BTreeMap<&'static str, u64>,
    returns: u64,
}

#[derive(Default)]
pub(super) struct BadRows {
    /// Where skipped rows go. A dry run only counts them.
    pub path: Option<PathBuf>,
    file: Option<CsvWriter<File>>,
    count: u64,
    shown: Vec<String>,
}

impl Reading {
    /// Surveys every file, so that whatever is unclear comes up before any row is used.
    pub fn open(files: &Files, settings: &Settings) -> anyhow::Result<Self> {
        let files = &files.clone().with_further_files()?;
        let read = |folder: &PathBuf| {
            Manifest::read(folder).with_context(|| format!("cannot read {}", folder.join(Manifest::FILE).display()))
        };
        let manifest = files.folder.as_ref().map(read).transpose()?.flatten();
        let inputs = files.inputs(manifest.as_ref())?;
        // Each file stays open between its two readings, so that it cannot be swapped for another.
        crate::open_files::raise_limit(inputs.len() + SPARE_FILES);
        let path = files.skip_bad_rows.then(|| files.bad_rows.clone().unwrap_or("bad-rows.csv".into()));
        if let Some(path) = path.as_ref().and_then(|path| path.canonicalize().ok()) {
            let is_read = inputs.iter().any(|input| input.path.canonicalize().is_ok_and(|input| input == path));
            ensure!(!is_read, "bad rows would be written over {}: name another file with --bad-rows", path.display());
        }
        let tables = survey_all(inputs, files, settings)?;
        for name in
            files.types.iter().map(|declared| &declared.column).chain(files.group.iter().map(|group| &group.name))
        {
            let is_found = tables.iter().any(|(_, table)| table.has_attribute(name));
            ensure!(
                is_found,
                "--types or --group names {}, but no CSV file of items or users has such columns",
                quoted(name)
            );
        }
        let bad_rows = BadRows { path, ..BadRows::default() };
        let (products, left_out, returns) = Default::default();
        Ok(Self {
            files: files.clone(),
            settings: settings.clone(),
            manifest,
            tables,
            bad_rows,
            products,
            left_out,
            returns,
        })
    }

    /// Goes on to another file of ratings or of interactions, laid out as the first was.
    pub fn turn_to(&mut self, path: &Path, content: Content) -> anyhow::Result<()> {
        let mut files = self.files.clone();
        *if content == Content::Ratings { &mut files.ratings } else { &mut files.interactions } = vec![path.to_owned()];
        let inputs = files.inputs(self.manifest.as_ref())?.into_iter().filter(|input| input.content == content);
        self.tables = survey_all(inputs, &files, &self.settings)?;
        Ok(())
    }

    /// The scale that was asked for, else the store's, the export's or the ratings' own.
    pub fn scale(&self, stored: Option<Scale>) -> anyhow::Result<Option<Scale>> {
        let exported = self.manifest.as_ref().and_then(|manifest| manifest.scale);
        match (self.files.scale.or(self.settings.ratings.scale), stored, exported) {
            (None, Some(stored), Some(exported)) if stored != exported => {
                bail!("the export's scale is {exported} and the store's is {stored}: say which holds with --scale")
            }
            (None, None, None) => match self.tables.iter().find(|(input, _)| input.content == Content::Ratings) {
                Some((input, _)) => {
                    let ratings = self.tables.iter().map(|(_, table)| table.ratings());
                    ratings.fold(Histogram::default(), Histogram::merge).scale().with_context(|| input.name())
                }
                None => Ok(None),
            },
            (given, ..) => Ok(given.or(stored).or(exported)),
        }
    }

    /// The store's kinds, with the export's, those that the files name, and what the settings give.
    pub fn kinds(&self, mut kinds: Kinds) -> Kinds {
        if let Some(export) = &self.manifest {
            kinds.adopt(&export.kinds);
        }
        for name in self.tables.iter().flat_map(|(_, table)| table.kinds()) {
            kinds.meet(name);
        }
        kinds.apply(&self.settings.interactions);
        kinds
    }

    /// Whether order lines must be matched to products.
    pub fn needs_products(&self) -> bool {
        self.tables.iter().any(|(_, table)| table.needs_products())
    }

    /// Adds the files' products to the stored ones. Their bad rows are reported when they are read again.
    fn learn_products(&mut self, scale: Scale, kinds: &Kinds) {
        let rules =
            Rules { limits: &self.settings.limits, kinds, products: &Products::default(), scale, now: Time::now() };
        for (_, table) in self.tables.iter().filter(|(input, _)| input.content == Content::Items) {
            _ = table.read(&rules, |row| {
                if let Ok(Row::Edit(Edit::Describe { id, patch, .. })) = row {
                    self.products.add(&id, patch.as_map());
                }
                Ok(())
            });
        }
    }

    /// Passes on the rows in order, then one edit for each user and item that has attributes or tags.
    /// Each comes with the number of its file.
    pub fn read(
        &mut self,
        scale: Scale,
        kinds: &Kinds,
        mut take: impl FnMut(usize, Edit) -> Result<(), Invalid>,
    ) -> anyhow::Result<()> {
        if self.needs_products() {
            self.learn_products(scale, kinds);
        }
        let limits = &self.settings.limits;
        let rules = Rules { limits, kinds, products: &self.products, scale, now: Time::now() };
        let (mut catalogue, bad_rows, skips) = (Catalogue::default(), &mut self.bad_rows, self.files.skip_bad_rows);
        let mut left_out = BTreeMap::<_, u64>::new();
        for (file, (input, table)) in self.tables.iter().enumerate() {
            let read = table.read(&rules, |row| match row {
                Ok(Row::LeftOut(why)) => {
                    *left_out.entry(why).or_default() += 1;
                    Ok(())
                }
                Ok(row) => {
                    self.returns += u64::from(matches!(&row, Row::Edit(Edit::Interact(line)) if line.is_return()));
                    catalogue.absorb(row)?.map_or(Ok(()), |edit| take(file, edit))
                }
                // The fault is the whole file's, and skipping would keep only the days that equal their month.
                Err(bad) if bad.error.code == "ambiguous_date" => Err(bad.error.clone().at(place(&bad))),
                Err(bad) => {
                    bad_rows.add(input, &bad).map_err(|error| Invalid::new("unwritable_file", format!("{error:#}")))?;
                    if skips || bad_rows.shown.len() < SHOWN { Ok(()) } else { Err(bad.error) }
                }
            });
            if !skips && bad_rows.count > 0 {
                let count =
                    if read.is_ok() { format!("{}", bad_rows.count) } else { format!("{} or more", bad_rows.count) };
                bail!("bad rows: {count}. Mend them, or add --skip-bad-rows\n  {}", bad_rows.shown.join("\n  "));
            }
            read.map_err(|error| anyhow!("{}: {}", input.name(), advised(&error, input.content)))?;
        }
        let lines = self
            .tables
            .iter()
            .filter(|(input, _)| input.content == Content::Interactions)
            .map(|(_, table)| table.rows());
        if let Some((why, _)) =
            left_out.iter().find(|(_, count)| **count >= lines.clone().sum() && lines.clone().count() > 0)
        {
            bail!("every line of the interactions is one {why}");
        }
        left_out.into_iter().for_each(|(why, count)| *self.left_out.entry(why).or_default() += count);
        Ok(catalogue.into_edits(limits, |edit| take(self.tables.len(), edit))?)
    }

    /// Says which rows were skipped or left out, a line for each reason.
    pub fn finish(&mut self) -> anyhow::Result<Vec<String>> {
        let BadRows { path, file, count, shown } = &mut self.bad_rows;
        file.take().map(CsvWriter::finish).transpose().context("cannot write the bad rows")?;
        let written = path.as_ref().map(|path| format!(", written to {}", path.display())).unwrap_or_default();
        let skipped = (*count > 0).then(|| format!("bad rows skipped: {count}{written}\n  {}", shown.join("\n  ")));
        let left_out = self.left_out.iter().map(|(why, count)| format!("left out: {count} of the lines, {why}"));
        let returns =
            (self.returns > 0).then(|| format!("returns: {} of the lines, with a negative quantity", self.returns));
        Ok(skipped.into_iter().chain(left_out).chain(returns).collect())
    }
}

impl Input {
    pub fn name(&self) -> String {
        if self.path == Path::new("-") { "standard input".into() } else { self.path.display().to_string() }
    }
}

/// One day's file may not show whether the day or the month comes first. The others do, if they agree.
fn survey_all(
    inputs: impl IntoIterator<Item = Input>,
    files: &Files,
    settings: &Settings,
) -> anyhow::Result<Vec<(Input, Table<'static>)>> {
    let mut tables: Vec<_> =
        inputs.into_iter().map(|input| survey(input, files, settings)).collect::<Result<_, _>>()?;
    for same_content in tables.chunk_by_mut(|(one, _), (next, _)| one.content == next.content) {
        let mut orders: Vec<_> = same_content.iter().filter_map(|(_, table)| table.date_order()).collect();
        orders.dedup();
        if let [order] = orders[..] {
            same_content.iter_mut().for_each(|(_, table)| table.adopt_date_order(Some(order)));
        }
    }
    Ok(tables)
}

fn survey(input: Input, files: &Files, settings: &Settings) -> anyhow::Result<(Input, Table<'static>)> {
    let table = Source::open(&input.path, files.encoding)
        .and_then(|source| Table::survey(source, input.content, input.hints.clone(), &settings.limits))
        .map_err(|error| anyhow!("{}: {}", input.name(), advised(&error, input.content)))?;
    if let Some(promised) = input.promised.filter(|&promised| promised != table.rows()) {
        let (name, rows, flag) = (input.name(), table.rows(), input.content.name());
        bail!(
            "{name} has {rows} rows, but the export wrote {promised}. If it was edited on purpose, name it with --{flag}"
        );
    }
    Ok((input, table))
}

/// Adds the flag that settles an error, where there is one.
fn advised(error: &Invalid, content: Content) -> String {
    let example = match content {
        Content::Ratings => "user,item,-,rating",
        Content::Interactions => "user,item,-,kind",
        Content::Trust => "truster,trustee,-",
        Content::Items => "item,title,-,genres",
        Content::Users => "user,-,country",
        Content::Tags => "user,item,tag,-",
    };
    match error.code {
        "invalid_columns" => {
            let (flag, first) = (columns_flag(content), example.split(',').next().unwrap_or_default());
            format!("{error}. Name the columns in order ({flag} {example}) or by header ({flag} {first}=HEADER)")
        }
        "ambiguous_columns" => {
            let flag = columns_flag(content);
            format!("{error}. Take a column with {flag} ROLE=HEADER, or ignore it with {flag} -=HEADER")
        }
        "rating_out_of_scale" => format!("{error}. If that stands for no rating, name it with --unrated"),
        "ambiguous_date" if content.entity().is_some() => {
            format!("{error}. Add --date-order dmy or --date-order mdy, or --types COLUMN=text if it is no date")
        }
        "ambiguous_date" => format!("{error}. Add --date-order dmy or --date-order mdy"),
        "ambiguous_number" => format!("{error}. Add --types COLUMN=number or --types COLUMN=decimal-comma"),
        "attribute_type" => format!("{error}. To change the type, add --types COLUMN=TYPE"),
        "invalid_text" => format!("{error}. Name the file's encoding with --encoding"),
        _ => error.to_string(),
    }
}

fn place(bad: &BadRow) -> String {
    let row = bad.line.map_or_else(|| format!("row {}", bad.row), |line| format!("line {line}"));
    bad.column.iter().fold(row, |row, column| format!("{row}, column {}", quoted(column)))
}

impl BadRows {
    fn add(&mut self, input: &Input, bad: &BadRow) -> anyhow::Result<()> {
        self.count += 1;
        if self.shown.len() < SHOWN {
            self.shown.push(format!("{}: {}: {}", input.name(), place(bad), advised(&bad.error, input.content)));
        }
        let Some(path) = &self.path else { return Ok(()) };
        let mut write = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => {
                    none.insert(CsvWriter::new(File::create(path)?, &["file", "line", "column", "problem", "row"])?)
                }
            };
            let cells = file.text(&input.name())?.value(bad.line.unwrap_or(bad.row))?;
            cells.text(bad.column.as_deref().unwrap_or_default())?.text(&bad.error.message)?.text(&bad.text)?.end_row()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
