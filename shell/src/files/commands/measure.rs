//! `du`, `count` and `df`.

use dfs_client::fs::{FileSystem, Uri};
use dfs_client::{FileStatus, Result, Summary};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, JSON, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};
use crate::format::{Align, Sizes, Table};

/// Rows that `du` holds back so that their columns line up.
const TABLE_ROWS: usize = 10_000;
const SUMMARIES_AT_ONCE: usize = 16;
const STORAGE_TYPES: [&str; 4] = ["SSD", "DISK", "ARCHIVE", "PROVIDED"];

const HUMAN: Flag = Flag("-h", "Abbreviate sizes.");
const HEADER: Flag = Flag("-v", "Print a header.");
const NO_SNAPSHOTS: Flag = Flag("-x", "Leave out snapshots, of which there are none.");

pub const DU: Spec = Spec {
    name: "du",
    summary: "Show the size of each entry, and the space that its replicas take.",
    example: "-s -h /data",
    flags: &[Flag("-s", "Show one total for each argument."), HUMAN, HEADER, NO_SNAPSHOTS, JSON],
    operands: ("[<path> ...]", 0..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(du(shell, args)),
};

pub const COUNT: Spec = Spec {
    name: "count",
    summary: "Count the directories, files and bytes at and below each path.",
    example: "-q -h /user/ann",
    flags: &[
        Flag("-q", "First show the name and space quotas, and what is left of each."),
        HUMAN,
        HEADER,
        Flag(
            "-t [<types>]",
            "With -q or -u, show quotas by storage type, of which there are none.",
        ),
        Flag("-u", "Show only the quotas."),
        NO_SNAPSHOTS,
        Flag("-e", "Add the erasure coding policy, which for every file is Replicated."),
        Flag("-s", "Add the counts of snapshots, which are always 0."),
        JSON,
    ],
    operands: ("<path> ...", 1..=MANY),
    run: |shell, args| Box::pin(count(shell, args)),
    ..DU
};

pub const DF: Spec = Spec {
    name: "df",
    summary: "Show the capacity, use and free space of the file system.",
    example: "-h",
    flags: &[HUMAN, JSON],
    run: |shell, args| Box::pin(df(shell, args)),
    ..DU
};

async fn du(shell: &Shell, args: &Arguments) -> Outcome {
    let mut table = Table::new(Align::Left);
    let mut header = args.has("-v").then_some([
        "SIZE",
        "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS",
        "FULL_PATH_NAME",
    ]);
    let measure = async |top: Item| {
        let entries = if top.status.is_directory && !args.has("-s") {
            top.fs.list(top.path())
        } else {
            stream::iter([Ok(top.status.clone())]).boxed()
        };
        let mut rows = entries.map(|entry| usage_of(&*top.fs, entry)).buffered(SUMMARIES_AT_ONCE);
        while let Some(row) = rows.next().await {
            let Some((entry, length, space)) = shell.survive(row)? else { continue };
            let shown = top.below(entry).shown;
            if args.has("--json") {
                shell
                    .console
                    .json_row(&json!({"path": shown, "length": length, "space": space}))?;
                continue;
            }
            header.take().into_iter().for_each(|header| table.add(header));
            table.add([args.sizes().show(length), args.sizes().show(space), shown]);
            if table.waiting_rows() >= TABLE_ROWS {
                shell.console.print(table.take_text())?;
            }
        }
        Ok(())
    };
    shell.each(&args.operands_or("."), measure).await?;
    Ok(shell.console.print(table.take_text())?)
}

/// The entry, its length and its space.
async fn usage_of(
    fs: &dyn FileSystem,
    entry: Result<FileStatus>,
) -> Result<(FileStatus, u64, u64)> {
    let entry = entry?;
    let (length, space) = if entry.is_directory {
        fs.summary(&entry.path).await.map(|summary| (summary.length, summary.space))?
    } else {
        (entry.length, entry.length.saturating_mul(entry.replication.into()))
    };
    Ok((entry, length, space))
}

/// One cell of `count`: its heading, its width and its value.
type Cell = (String, usize, String);

async fn count(shell: &Shell, args: &Arguments) -> Outcome {
    let types = storage_types(args)?;
    let line = |summary: &Summary, text: fn(&Cell) -> &str, path: &str| {
        let cells = count_cells(args, &types, summary).into_iter();
        let cells: String = cells.map(|cell| format!("{1:>0$} ", cell.1, text(&cell))).collect();
        shell.console.print(format!("{cells}{path}\n"))
    };
    if args.has("-v") && !args.has("--json") {
        line(&Summary::default(), |(heading, ..)| heading, "PATHNAME")?;
    }
    let count_one = async |item: Item| {
        let summary = item.fs.summary(item.path()).await?;
        if !args.has("--json") {
            return Ok(line(&summary, |(.., value)| value, &item.shown)?);
        }
        let Summary { directories, files, length, space, name_quota, space_quota } = summary;
        Ok(shell.console.json_row(&json!({
            "path": item.shown, "directories": directories, "files": files, "length": length,
            "space": space, "name_quota": name_quota, "space_quota": space_quota,
        }))?)
    };
    shell.each(&args.operands, count_one).await
}

/// Those that `-t` asks for; none without a quota flag.
fn storage_types(args: &Arguments) -> Outcome<Vec<String>> {
    let list = args.value("-t").filter(|_| args.has("-q") || args.has("-u"));
    let known = |name: &str| match name.trim() {
        name if STORAGE_TYPES.contains(&name) || name == "RAM_DISK" => Ok(name.into()),
        name => usage(format!("No such storage type: {name}")),
    };
    match list.map(str::to_uppercase).as_deref() {
        None => Ok(Vec::new()),
        Some("" | "ALL") => Ok(STORAGE_TYPES.map(String::from).into()),
        Some(list) => list.split(',').map(known).collect(),
    }
}

fn count_cells(args: &Arguments, types: &[String], summary: &Summary) -> Vec<Cell> {
    let (sizes, mut cells) = (args.sizes(), Vec::new());
    let mut add =
        |heading: &str, width, value: &str| cells.push((heading.into(), width, value.into()));
    for name in types {
        add(&format!("{name}_QUOTA"), 13, "none");
        add(&format!("REM_{name}_QUOTA"), 17, "inf");
    }
    if types.is_empty() && (args.has("-q") || args.has("-u")) {
        let (quota, left) =
            quota_texts(sizes, summary.name_quota, summary.directories + summary.files);
        add("QUOTA", 12, &quota);
        add("REM_QUOTA", 15, &left);
        let (quota, left) = quota_texts(sizes, summary.space_quota, summary.space);
        add("SPACE_QUOTA", 15, &quota);
        add("REM_SPACE_QUOTA", 15, &left);
    }
    if types.is_empty() && !args.has("-u") {
        add("DIR_COUNT", 12, &sizes.show(summary.directories));
        add("FILE_COUNT", 12, &sizes.show(summary.files));
        add("CONTENT_SIZE", 18, &sizes.show(summary.length));
    }
    if args.has("-e") {
        let is_file = summary.directories == 0;
        add("ERASURECODING_POLICY", 0, if is_file { "Replicated" } else { "EC:" });
    }
    if args.has("-s") {
        add("SNAPSHOT_LENGTH", 18, "0");
        add("SNAPSHOT_FILE_COUNT", 24, "0");
        add("SNAPSHOT_DIR_COUNT", 24, "0");
        add("SNAPSHOT_SPACE_CONSUMED", 28, "0");
    }
    cells
}

/// A quota and what is left of it, which is negative if it was set below the use.
fn quota_texts(sizes: Sizes, quota: Option<u64>, used: u64) -> (String, String) {
    quota.map_or(("none".into(), "inf".into()), |quota| {
        (sizes.show(quota), sizes.show(i128::from(quota) - i128::from(used)))
    })
}

async fn df(shell: &Shell, args: &Arguments) -> Outcome {
    let mut table = Table::new(Align::Right);
    table.add(["Filesystem", "Size", "Used", "Available", "Use%"]);
    let measure = async |item: Item| {
        let space = item.fs.space(item.path()).await?;
        let name = match (item.fs.distributed(), Uri::parse(&item.shown)) {
            (None, _) => "file:///".into(),
            (_, Some(uri)) => format!("{}://{}", uri.scheme, uri.authority),
            (_, None) => shell.default_uri()?,
        };
        if args.has("--json") {
            return Ok(shell.console.json_row(&json!({
                "filesystem": name, "capacity": space.capacity, "used": space.used,
                "available": space.available,
            }))?);
        }
        let percent = (100.0 * space.used as f64 / space.capacity.max(1) as f64).round();
        let sizes = [space.capacity, space.used, space.available].map(|it| args.sizes().show(it));
        table.add([name].into_iter().chain(sizes).chain([format!("{percent}%")]));
        Ok(())
    };
    shell.each(&args.operands_or("/"), measure).await?;
    if table.waiting_rows() > 1 {
        shell.console.print(table.take_text())?;
    }
    Ok(())
}
