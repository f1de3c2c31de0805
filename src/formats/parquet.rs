//! Splits Parquet into records, a few pages at a time.

use std::{
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
};

use parquet::{
    basic::{LogicalType, TimeUnit},
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use serde_json::Value;

use super::{
    Result,
    cell::{Form, Record, Visit},
    json, unreadable,
};
use crate::domain::Time;

pub(super) fn read(file: &File, visit: Visit) -> Result<()> {
    let reader = guarded(|| SerializedFileReader::new(file.try_clone()?))?;
    // The library gives times in nanoseconds, which pandas writes, as plain numbers.
    let in_nanoseconds =
        |kind: &LogicalType| matches!(kind, LogicalType::Timestamp(time) if time.unit == TimeUnit::NANOS);
    let columns = reader.metadata().file_metadata().schema().get_fields().iter();
    let is_time: Vec<_> =
        columns.map(|column| column.get_basic_info().logical_type_ref().is_some_and(in_nanoseconds)).collect();
    let (mut rows, mut record) = (guarded(|| reader.get_row_iter(None))?, Record::default());
    while let Some(row) = guarded(|| rows.next().transpose())? {
        record.start(None);
        for ((name, field), &is_time) in row.into_columns().into_iter().zip(&is_time) {
            match field {
                Field::Long(nanoseconds) if is_time => {
                    record.push(&Time(nanoseconds / 1_000_000).to_string(), Form::JsonString)
                }
                _ => match to_json(&field) {
                    // In a table, null is a value left out. It removes nothing.
                    Value::Null => record.push("", Form::Bare),
                    Value::String(text) => record.push(&text, Form::JsonString),
                    object @ Value::Object(_) if name != "attributes" => {
                        json::push_fields(&mut record, &(name + "."), &object.to_string()).map_err(unreadable)?;
                        continue;
                    }
                    other => record.push(&other.to_string(), Form::Json),
                },
            }
            record.keys.push(name);
        }
        visit(&record)?;
    }
    Ok(())
}

/// The library panics on some damaged files and rare types.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    let read =
        catch_unwind(AssertUnwindSafe(read)).map_err(|_| unreadable("the Parquet reader failed on this file"))?;
    read.map_err(unreadable)
}

/// Where the library's own JSON would widen a float, or give a number, a time or old writers' text in another form.
fn to_json(field: &Field) -> Value {
    let number = |text: String| text.parse().unwrap_or_default();
    match field {
        Field::Float(float) => number(float.to_string()),
        Field::Double(float) => number(float.to_string()),
        Field::Decimal(decimal) if decimal.scale() == 0 => number(field.to_string().trim_suffix('.').into()),
        Field::Decimal(_) => field.to_string().parse().map_or(Value::Null, |float: f64| number(float.to_string())),
        Field::TimestampMillis(time) => Time(*time).to_string().into(),
        Field::TimestampMicros(time) => Time(time / 1000).to_string().into(),
        Field::Bytes(bytes) if let Ok(text) = bytes.as_utf8() => text.into(),
        Field::ListInternal(list) => list.elements().iter().map(to_json).collect(),
        Field::Group(row) => row.get_column_iter().map(|(name, field)| (name, to_json(field))).collect(),
        _ => field.to_json_value(),
    }
}
