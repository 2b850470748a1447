//! The static files, which are compiled into the binary.

use dfs_client::{Error, ErrorKind};
use dfs_webhdfs::site::{self, Reply};
use http::request::Parts;

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "css/figures.css",
    "css/layout.css",
    "css/theme.css",
    "css/widgets.css",
    "icon.svg",
    "index.html",
    "js/lib/api.js",
    "js/lib/attempts.js",
    "js/lib/dom.js",
    "js/lib/format.js",
    "js/lib/links.js",
    "js/lib/screen.js",
    "js/lib/theme.js",
    "js/main.js",
    "js/parts/attempt-table.js",
    "js/parts/chart.js",
    "js/parts/dialog.js",
    "js/parts/directory.js",
    "js/parts/graph.js",
    "js/parts/job-notices.js",
    "js/parts/placement.js",
    "js/parts/plot.js",
    "js/parts/preview.js",
    "js/parts/timeline.js",
    "js/parts/uploads.js",
    "js/parts/widgets.js",
    "js/views/attempt.js",
    "js/views/files.js",
    "js/views/flow.js",
    "js/views/flows.js",
    "js/views/job.js",
    "js/views/jobs.js",
    "js/views/nodes.js",
    "js/views/overview.js",
    "js/views/sign-in.js",
];

/// `path` is what follows `/ui/`.
pub fn serve(path: &str, head: &Parts) -> Reply {
    let wanted = if path.is_empty() { "index.html" } else { path };
    let Some((name, text)) =
        FILES.iter().find(|(name, _)| *name == wanted && head.method.is_safe())
    else {
        let cause = "no such page; the pages start at /ui/";
        return crate::api::refusal(&Error::new(ErrorKind::NotFound, head.uri.path(), cause));
    };
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    site::reply_of(content_type, site::whole(*text))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_asset_is_embedded() {
        let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets");
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else {
                assert!(FILES.iter().any(|(name, _)| top.join(name) == path), "{path:?}");
            }
        }
    }
}
