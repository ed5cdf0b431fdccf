//! A table in the format of RFC 4180 that is safe to open in a spreadsheet.

use std::fmt;

/// A spreadsheet runs a cell that starts with one of these. Some take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet that expects another separator than the comma starts a cell after these, even between quotes.
const OTHER_SEPARATORS: [char; 4] = [';', '\t', '\r', '\n'];

/// A table with a heading. Text that a spreadsheet would run as a formula gets an apostrophe before it.
#[derive(Clone, Debug)]
pub struct Csv(String);

impl Csv {
    /// A table with these columns and no rows.
    pub fn new(heading: &[&str]) -> Self {
        let mut table = Self(String::new());
        table.add_row(heading);
        table
    }

    /// Adds a row.
    pub fn add_row(&mut self, cells: &[impl AsRef<str>]) {
        let cells: Vec<_> = cells.iter().map(|cell| escape(cell.as_ref())).collect();
        self.0.extend([cells.join(",").as_str(), "\r\n"]);
    }
}

fn escape(text: &str) -> String {
    let is_ignored = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '"';
    let guard = |part: &str| match part.trim_start_matches(is_ignored).starts_with(FORMULA_STARTS) {
        true => format!("'{part}"),
        false => part.into(),
    };
    let mut cell: String = text.split_inclusive(OTHER_SEPARATORS).map(guard).collect();
    if cell.starts_with(['\t', '\r', '\n']) {
        cell.insert(0, '\'');
    }
    let needs_quotes = cell.contains([',', '"']) || cell.contains(OTHER_SEPARATORS);
    if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

impl fmt::Display for Csv {
    /// Excel reads UTF-8 only after a byte order mark, which other readers are spared when it makes no difference.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.0.is_ascii() { "" } else { "\u{feff}" }, self.0)
    }
}

#[test]
fn no_cell_starts_a_formula() {
    for (text, cell) in [
        ("a-b=c", "a-b=c"),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("＋1", "'＋1"),
        ("\t-1", "\"'\t'-1\""),
        ("a;=1", "\"a;'=1\""),
        ("a\n\"=1", "\"a\n'\"\"=1\""),
    ] {
        assert_eq!(escape(text), cell);
    }
}
