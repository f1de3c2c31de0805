//! Reads a command's files into edits, and reports the rows that are bad.

use std::{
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
    formats::{BadRow, Catalogue, Content, CsvWriter, Manifest, Rules, Source, Table},
};

/// Reading stops after this many bad rows, unless they are being skipped.
const SHOWN: usize = 10;

pub(super) struct Reading {
    files: Files,
    settings: Settings,
    pub manifest: Option<Manifest>,
    pub tables: Vec<(Input, Table<'static>)>,
    pub bad_rows: BadRows,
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
        let read = |folder: &PathBuf| {
            Manifest::read(folder).with_context(|| format!("cannot read {}", folder.join(Manifest::FILE).display()))
        };
        let manifest = files.folder.as_ref().map(read).transpose()?.flatten();
        let inputs = files.inputs(manifest.as_ref())?;
        let path = files.skip_bad_rows.then(|| files.bad_rows.clone().unwrap_or("bad-rows.csv".into()));
        if let Some(path) = path.as_ref().and_then(|path| path.canonicalize().ok()) {
            let is_read = inputs.iter().any(|input| input.path.canonicalize().is_ok_and(|input| input == path));
            ensure!(!is_read, "bad rows would be written over {}: name another file with --bad-rows", path.display());
        }
        let tables: Vec<_> =
            inputs.into_iter().map(|input| survey(input, files, settings)).collect::<Result<_, _>>()?;
        for name in
            files.types.iter().map(|declared| &declared.column).chain(files.group.iter().map(|group| &group.name))
        {
            let is_found = tables.iter().any(|(_, table)| table.has_attribute(name));
            ensure!(
                is_found,
                "--types or --group names {}, but no file of items or users has such columns",
                quoted(name)
            );
        }
        let bad_rows = BadRows { path, ..BadRows::default() };
        Ok(Self { files: files.clone(), settings: settings.clone(), manifest, tables, bad_rows })
    }

    /// Goes on to another file of ratings or of interactions, laid out as the first was.
    pub fn turn_to(&mut self, path: &Path, content: Content) -> anyhow::Result<()> {
        let mut files = self.files.clone();
        *if content == Content::Ratings { &mut files.ratings } else { &mut files.interactions } = Some(path.to_owned());
        let inputs = files.inputs(self.manifest.as_ref())?.into_iter().filter(|input| input.content == content);
        self.tables = inputs.map(|input| survey(input, &files, &self.settings)).collect::<Result<_, _>>()?;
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
                Some((input, table)) => table.ratings().scale().with_context(|| input.name()),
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

    /// Passes on the rows in order, then one edit for each user and item that has attributes or tags.
    pub fn read(
        &mut self,
        scale: Scale,
        kinds: &Kinds,
        mut take: impl FnMut(Edit) -> Result<(), Invalid>,
    ) -> anyhow::Result<()> {
        let limits = &self.settings.limits;
        let rules = Rules { limits, kinds, scale, now: Time::now() };
        let (mut catalogue, bad_rows, skips) = (Catalogue::default(), &mut self.bad_rows, self.files.skip_bad_rows);
        for (input, table) in &self.tables {
            let read = table.read(&rules, |row| match row {
                Ok(row) => catalogue.absorb(row).map_or(Ok(()), &mut take),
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
        Ok(catalogue.into_edits(limits).try_for_each(|edit| take(edit?))?)
    }

    /// Says which rows were skipped, if any were.
    pub fn finish(&mut self) -> anyhow::Result<Option<String>> {
        let BadRows { path, file, count, shown } = &mut self.bad_rows;
        file.take().map(CsvWriter::finish).transpose().context("cannot write the bad rows")?;
        let written = path.as_ref().map(|path| format!(", written to {}", path.display())).unwrap_or_default();
        Ok((*count > 0).then(|| format!("bad rows skipped: {count}{written}\n  {}", shown.join("\n  "))))
    }
}

impl Input {
    pub fn name(&self) -> String {
        if self.path == Path::new("-") { "standard input".into() } else { self.path.display().to_string() }
    }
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
