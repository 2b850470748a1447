//! `dfs config list`, and the manual's page of settings, both made from the one table.

use dfs_client::settings::{self, Row, Source};
use dfs_client::{Config, Result, Settings};
use serde_json::{Value, json};

use super::Format;

pub fn list(mut arguments: Settings, format: &Format) -> Result<String> {
    let settings = if Config::path().is_ok_and(|path| path.exists()) {
        Config::load()?.with_arguments(&arguments)?.settings
    } else {
        arguments.add_environment(std::env::vars_os())?;
        arguments
    };
    let current = |row: &'static Row| {
        (row, settings.lookup(row.key).unwrap_or((row.default, Source::Default)))
    };
    let rows = settings::table().map(current);
    if format.json {
        let rows = rows.map(|(row, (value, source))| {
            json!({
                "key": row.key, "value": value, "source": source.to_string(), "default": row.default,
                "aliases": row.aliases, "variable": row.variable(), "meaning": row.meaning,
            })
        });
        return Ok(format!("{:#}\n", rows.collect::<Value>()));
    }
    let entry = |(row, (value, source)): (&Row, _)| {
        let Row { key, default, meaning, .. } = row;
        let default = if default.is_empty() { "none" } else { default };
        let names: Vec<_> =
            row.aliases.iter().map(ToString::to_string).chain([row.variable()]).collect();
        let names = names.join(", ");
        format!(
            "{key} = {value}  ({source})\n    {meaning}\n    Default: {default}. Also: {names}.\n"
        )
    };
    Ok(rows.map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
    /// What follows this line of the page is generated.
    const HEADING: &str = "| Setting | Default | Other names | Meaning |\n|---|---|---|---|\n";

    fn table_row(row: &Row) -> String {
        let code = |text: &str| if text.is_empty() { "none".into() } else { format!("`{text}`") };
        let names: Vec<_> =
            row.aliases.iter().copied().chain([&*row.variable()]).map(code).collect();
        let cells = [code(row.key), code(row.default), names.join(", "), row.meaning.into()];
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    }

    #[test]
    fn the_page_of_settings_is_current() {
        let page = std::fs::read_to_string(PAGE).unwrap();
        let (introduction, _) = page.split_once(HEADING).unwrap();
        let current = format!(
            "{introduction}{HEADING}{}",
            settings::table().map(table_row).collect::<String>()
        );
        if std::env::var_os("REWRITE_DOCS").is_some() {
            return std::fs::write(PAGE, current).unwrap();
        }
        assert!(
            page == current,
            "docs/settings.md is behind the table; to rewrite it, run\n  \
             REWRITE_DOCS=1 cargo test -p dfs -p dfs-shell --lib page_of_settings"
        );
    }
}
