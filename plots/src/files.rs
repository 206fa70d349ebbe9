//! The results directory: what goes into it, and reading it back.

use std::path::Path;
use std::{fs, io};

use serde::Deserialize;

use crate::results::{Results, SCHEMA};
use crate::summary::Summary;
use crate::text::printable;
use crate::{Error, chart, hlog, html, spreadsheet};

pub const RESULT_FILE: &str = "result.json";
pub const REPORT_FILE: &str = "report.html";
const SUMMARY_FILE: &str = "summary.csv";

/// Writes `result.json` and then all that is drawn from it into `dir`, which is made if need be.
/// Files of the same names are replaced, so the caller picks a directory that holds no earlier results.
pub fn write_all(results: &Results, dir: &Path) -> Result<(), Error> {
    save(results, dir)?;
    write_report(results, dir)
}

/// Writes `result.json` alone. This is cheap enough to do after every trial.
pub fn save(results: &Results, dir: &Path) -> Result<(), Error> {
    write(dir, RESULT_FILE, |path| {
        // A full disk or a kill must not destroy the trials that were saved before.
        let partial = path.with_extension("json.partial");
        let json = serde_json::to_string_pretty(results)? + "\n";
        fs::write(&partial, json).and_then(|()| fs::rename(&partial, path)).inspect_err(|_| {
            let _ = fs::remove_file(&partial);
        })
    })
}

/// Writes the page, the charts, `summary.csv` and the `.hlog` files, and leaves `result.json` as it is.
pub fn write_report(results: &Results, dir: &Path) -> Result<(), Error> {
    let summary = Summary::new(results);
    write(dir, SUMMARY_FILE, |path| fs::write(path, spreadsheet::render(&summary)?))?;
    for (name, group) in hlog::file_names(&summary) {
        write(dir, &name, |path| fs::write(path, hlog::render(group)?))?;
    }
    let mut figures = Vec::new();
    for chart in chart::plan(&summary) {
        write(dir, &format!("{}.png", chart.file_stem), |path| chart.write_png(path))?;
        let svg = write(dir, &format!("{}.svg", chart.file_stem), |path| {
            let svg = chart.to_svg()?;
            fs::write(path, &svg).map(|()| svg)
        })?;
        figures.push(html::Figure { title: chart.title, svg });
    }
    write(dir, REPORT_FILE, |path| fs::write(path, html::render(&summary, &figures)))
}

fn write<T>(dir: &Path, name: &str, fill: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Error> {
    let path = dir.join(name);
    fs::create_dir_all(dir).and_then(|()| fill(&path)).map_err(|cause| Error::Write { path, cause })
}

/// Reads the `result.json` in `dir`.
pub fn load(dir: &Path) -> Result<Results, Error> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a schema number")]
    struct Header {
        schema: u32,
    }

    let path = dir.join(RESULT_FILE);
    let text = fs::read_to_string(&path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::Missing { path: path.clone() },
        _ => Error::Read { path: path.clone(), cause },
    })?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    let malformed = |cause: serde_json::Error| Error::Malformed {
        path: path.clone(),
        cause: printable(&cause.to_string()),
    };
    let found = serde_json::from_str::<Header>(text).map_err(malformed)?.schema;
    if found > SCHEMA {
        return Err(Error::NewerSchema { path, found });
    }
    serde_json::from_str(text).map_err(malformed)
}
