//! Reads a request's body.

use foldhash::HashMap;

use super::{BadRow, Catalogue, Content, Format, Result, Row, Rules, Table};
use crate::domain::{Edit, Interaction, Invalid, Limits, quoted};

/// One edit for each row of a [`Table::upload`], in order.
pub fn read_upload(table: &Table, rules: &Rules) -> Result<Vec<Edit>> {
    let limits = rules.limits;
    Limits::check("rows", table.rows() as usize, "batch_rows", limits.batch_rows)?;
    let mut edits = Vec::new();
    table.read(rules, |row| {
        Limits::check("rows", edits.len() + 1, "batch_rows", limits.batch_rows)?;
        match row {
            Ok(Row::Edit(edit)) => edits.push(edit),
            Ok(Row::Tagging { .. }) => return Err(Invalid::new("invalid_content", "tags are imported from files")),
            Ok(Row::LeftOut(why)) => {
                return Err(Invalid::new(
                    "invalid_content",
                    format!("row {}: only an import takes a line {why}", edits.len() + 1),
                ));
            }
            Err(BadRow { row, line: Some(line), error, .. }) if line != row => {
                return Err(error.at(format_args!("row {row} (line {line})")));
            }
            Err(BadRow { row, error, .. }) => return Err(error.at(format_args!("row {row}"))),
        }
        Ok(())
    })?;
    if table.source.format == Format::Csv && table.content.entity().is_some() {
        gather_on_first_rows(&mut edits, limits)?;
    }
    if table.content == Content::Interactions {
        sum_lines_of_each_event(&mut edits)?;
    }
    Ok(edits)
}

/// An order may list an item twice. Each of those lines gets their sum, so that none replaces another.
fn sum_lines_of_each_event(edits: &mut [Edit]) -> Result<()> {
    let mut events: HashMap<_, Vec<&mut Interaction>> = HashMap::default();
    for edit in edits {
        if let Edit::Interact(line) = edit {
            events.entry((line.user.clone(), line.item.clone(), line.kind.clone(), line.time)).or_default().push(line);
        }
    }
    for ((_, item, ..), lines) in events.into_iter().filter(|(_, lines)| lines.len() > 1) {
        let sum = Interaction::sum_of(&Vec::from_iter(lines.iter().map(|line| &**line)))
            .map_err(|error| error.at(format_args!("item {}", quoted(item.as_str()))))?;
        lines.into_iter().for_each(|line| line.clone_from(&sum));
    }
    Ok(())
}

/// A table may spread one id's values over several rows. Its first row gets them all, so that none replaces another.
fn gather_on_first_rows(edits: &mut [Edit], limits: &Limits) -> Result<()> {
    let (mut catalogue, mut first_rows) = (Catalogue::default(), HashMap::default());
    for (row, edit) in edits.iter_mut().enumerate() {
        catalogue.absorb(Row::Edit(edit.clone()))?;
        if let Edit::Describe { id, patch, .. } = edit {
            first_rows.entry(id.clone()).or_insert(row);
            *patch = Default::default();
        }
    }
    catalogue.into_edits(limits, |edit| {
        if let Edit::Describe { id, .. } = &edit {
            let row = first_rows[id];
            edits[row] = edit;
        }
        Ok(())
    })
}
