//! A file's bytes, which WebHDFS's own operations move.

use dfs_client::{Client, DfsPath};
use dfs_webhdfs::site::{Reply, Visit};
use http::HeaderValue;
use http::header::{
    CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Should a browser show a file after all, it has no scripts and no origin.
const INERT: &str = "sandbox; default-src 'none'";

/// The only types that a stored file is ever given. An SVG runs nothing inside an `<img>`.
pub fn image_type(path: &DfsPath) -> Option<&'static str> {
    Some(match path.name().rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

/// Always as an attachment. It takes a `Range`.
pub async fn download(visit: &mut Visit<'_>, dfs: Client, path: &DfsPath) -> Reply {
    let mut reply = for_browser(visit.as_webhdfs(dfs, path, "op=OPEN&data=true").await);
    if reply.status().is_success() {
        let name = utf8_percent_encode(path.name(), NON_ALPHANUMERIC);
        let disposition = HeaderValue::try_from(format!("attachment; filename*=UTF-8''{name}"));
        let headers = reply.headers_mut();
        headers.insert(CONTENT_DISPOSITION, disposition.expect("the name is escaped"));
        if let Some(image) = image_type(path) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(image));
        }
    }
    reply
}

/// With `check=true` it only foresees a refusal, which a browser would not read until it had sent
/// the whole file.
pub async fn upload(visit: &mut Visit<'_>, dfs: Client, path: &DfsPath) -> Reply {
    let flag = |name| visit.parameter(name) == Some("true");
    let step = if flag("check") { "noredirect" } else { "data" };
    let query = format!("op=CREATE&createparent=false&overwrite={}&{step}=true", flag("overwrite"));
    for_browser(visit.as_webhdfs(dfs, path, &query).await)
}

fn for_browser(mut reply: Reply) -> Reply {
    let headers = reply.headers_mut();
    headers.remove(LOCATION);
    headers.remove(WWW_AUTHENTICATE);
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(INERT));
    reply
}
