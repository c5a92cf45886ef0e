//! The tasks of a batch, from the rows of its input.
//!
//! `Urls` finds the format, the rows and their URLs, as for any bulk run. What else a row says is
//! read here from its lines.

use std::collections::BTreeSet;
use std::io::{self, Read};

use csv_core::{ReadRecordResult, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytes;
use redial_bulk::{Row, Urls};
use redial_zenrows::jobs::{MOST_TASKS, Task};
use serde_json::{Map, Value};

/// The input is held in memory, as the request is.
const LARGEST_INPUT: u64 = 512 << 20;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// What other tools call a row's id, in the order in which they are taken.
const OTHER_IDS: [&str; 2] = ["custom_id", "id"];

/// A table has no objects, so `metadata.shop` is the member `shop` of `metadata`.
const OBJECTS: [&str; 2] = ["metadata", "zenrows_params"];

/// The most ignored field names that are reported.
const MOST_IGNORED: usize = 20;

type Fields = Map<String, Value>;

#[derive(Default)]
pub(super) struct Rows {
    /// Each row's line, and its task or what is wrong with it.
    pub(super) tasks: Vec<(u64, Result<Task, String>)>,
    /// The names of fields that are not sent.
    pub(super) ignored: BTreeSet<String>,
}

impl Rows {
    /// Reads at most one row more than a batch takes, which is enough to reject the file.
    pub(super) fn read(input: impl Read, column: Option<&str>) -> io::Result<Self> {
        let mut bytes = Vec::new();
        DecodeReaderBytes::new(input).take(LARGEST_INPUT + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > LARGEST_INPUT {
            return Err(io::Error::other(format!(
                "it is over {} MiB; split it",
                LARGEST_INPUT >> 20
            )));
        }
        let urls = Urls::in_column(&bytes[..], column)?.take(MOST_TASKS + 1);
        let urls: Vec<_> = urls.collect::<io::Result<_>>()?;
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let starts = text.match_indices('\n').map(|(at, _)| at + 1);
        let mut starts = (1..).zip([0].into_iter().chain(starts));

        let (mut rows, mut table) = (Self::default(), None);
        for Row { line, item } in urls {
            let start = starts.find(|(number, _)| *number == line).map_or(text.len(), |it| it.1);
            let (above, row) = text.split_at(start);
            let table = table.get_or_insert_with(|| Table::under(above));
            let task = item.map_err(|row| row.problem).and_then(|url| {
                let json = row.lines().next().and_then(|it| serde_json::from_str(it.trim()).ok());
                let fields = json.or_else(|| table.as_mut().map(|it| it.fields(row)));
                rows.task(url, fields.unwrap_or_default())
            });
            rows.tasks.push((line, task));
        }
        Ok(rows)
    }

    fn task(&mut self, url: String, row: Fields) -> Result<Task, String> {
        // The record of an earlier run has many fields, of which none was meant as a parameter.
        let is_record = row.contains_key("ok");
        let (mut fields, mut other_ids) = (Fields::new(), Fields::new());
        for (given, value) in row {
            let name = given.trim().to_lowercase().replace([' ', '-'], "_");
            let member =
                given.trim().split_once('.').map(|(object, it)| (object.to_lowercase(), it));
            match member.filter(|(object, _)| OBJECTS.contains(&&**object)) {
                _ if value.is_null() || value.as_str().is_some_and(|it| it.trim() == url) => {}
                Some((object, member)) => put(&mut fields, &object, [(member.into(), value)]),
                None if OBJECTS.contains(&&*name) => {
                    put(&mut fields, &name, members(&name, value)?)
                }
                None if name == "external_id" => _ = fields.insert(name, value),
                None if is_record => {}
                None if OTHER_IDS.contains(&&*name) => _ = other_ids.insert(name, value),
                None if is_param(&name, &value) => _ = fields.insert(name, as_param(value)),
                None if self.ignored.len() < MOST_IGNORED => _ = self.ignored.insert(given),
                None => {}
            }
        }
        for (name, id) in OTHER_IDS.iter().filter_map(|name| other_ids.remove_entry(*name)) {
            let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
            match !fields.contains_key("external_id") && Task::is_external_id(&id) {
                true => _ = fields.insert("external_id".into(), id.into()),
                false => put(&mut fields, "metadata", [(name, id.into())]),
            }
        }
        if Value::from(fields.clone()).to_string().contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not in UTF-8; save the file as UTF-8".into());
        }
        fields.insert("url".into(), url.into());
        Task::from_fields(fields).map_err(|error| error.to_string())
    }
}

/// Adds members to the object with this name.
fn put(fields: &mut Fields, name: &str, members: impl IntoIterator<Item = (String, Value)>) {
    if let Value::Object(object) = fields.entry(name).or_insert(Fields::new().into()) {
        object.extend(members);
    }
}

/// The members of an object, which a table's cell holds as JSON text.
fn members(name: &str, value: Value) -> Result<Fields, String> {
    let object = match value {
        Value::String(text) => serde_json::from_str(&text),
        value => serde_json::from_value(value),
    };
    object
        .map_err(|_| format!("{name} must be a JSON object; in a table, name a column {name}.KEY"))
}

/// Whether a column is a ZenRows parameter. For names that users' columns share, the value decides.
fn is_param(name: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    match name {
        "mode" => text == "auto",
        "extract" => ["auto", "native", "standard"].contains(&text),
        "session_id" | "wait" => value.is_u64() || text.parse::<u32>().is_ok(),
        _ => Task::is_param(name),
    }
}

/// Converts `TRUE` and `FALSE`, as spreadsheets write them, to lower case.
fn as_param(value: Value) -> Value {
    let is_switch = |text: &&str| ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text));
    value.as_str().filter(is_switch).map(|it| it.to_lowercase().into()).unwrap_or(value)
}

struct Table {
    reader: csv_core::Reader,
    names: Vec<String>,
}

impl Table {
    /// Takes the last line of `above` that has letters as a header. `None` if it has only one
    /// column.
    fn under(above: &str) -> Option<Self> {
        let header = above.lines().rev().find(|line| line.contains(char::is_alphabetic))?;
        let tables = SEPARATORS.into_iter().rev().map(|separator| {
            let mut table = Self {
                reader: ReaderBuilder::new().delimiter(separator).build(),
                names: Vec::new(),
            };
            table.names = table.cells(&format!("{header}\n"));
            table
        });
        tables.max_by_key(|it| it.names.len()).filter(|it| it.names.len() > 1)
    }

    /// The cells that are not empty of the row that `text` starts with.
    fn fields(&mut self, text: &str) -> Fields {
        let cells = self.cells(text).into_iter().zip(&self.names);
        cells
            .filter(|(cell, _)| !cell.is_empty())
            .map(|(cell, name)| (name.clone(), cell.into()))
            .collect()
    }

    fn cells(&mut self, text: &str) -> Vec<String> {
        // Room for the first line is nearly always enough.
        let mut room = text.find('\n').unwrap_or(text.len()) + 2;
        loop {
            let (mut bytes, mut ends) = (vec![0; room], vec![0; room]);
            self.reader.reset();
            let (result, _, _, count) =
                self.reader.read_record(text.as_bytes(), &mut bytes, &mut ends);
            if matches!(result, ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull) {
                room *= 2;
                continue;
            }
            let cell =
                |(start, &end)| String::from_utf8_lossy(&bytes[start..end]).trim().to_owned();
            return [0]
                .into_iter()
                .chain(ends.iter().copied())
                .zip(&ends[..count])
                .map(cell)
                .collect();
        }
    }
}
