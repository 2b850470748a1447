//! Chooses the call that a request under `/ui/api/` names, and gives failures their form.

mod cluster;
mod content;
mod files;
mod flows;
mod jobs;

use std::fmt::Display;
use std::str::FromStr;

use dfs_client::{Client, DfsPath, Error, ErrorKind, Result};
use dfs_webhdfs::site::{self, Reply, Visit};
use http::header::CACHE_CONTROL;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use crate::session::Sessions;
use crate::throughput::Throughput;

pub struct Api {
    sessions: Sessions,
    journals: flows::Journals,
    pub throughput: Throughput,
}

impl Api {
    pub fn new(gateway: &Client) -> Self {
        Self {
            sessions: Sessions::new(gateway),
            journals: flows::Journals::default(),
            throughput: Throughput::new(gateway),
        }
    }

    pub async fn answer(&self, name: &str, mut visit: Visit<'_>) -> Reply {
        let outcome = match (visit.head.method.as_str(), name) {
            ("GET", "session") => self.sessions.describe(&mut visit).await,
            ("POST", "session") => self.sessions.sign_in(&mut visit).await,
            ("DELETE", "session") => self.sessions.sign_out(&mut visit).await,
            _ => self.answer_user(name, &mut visit).await,
        };
        let mut reply = outcome.unwrap_or_else(|error| refusal(&error));
        reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        reply
    }

    async fn answer_user(&self, name: &str, visit: &mut Visit<'_>) -> Result<Reply> {
        let user = self.sessions.user(visit).await?;
        let (dfs, method) = (&user.dfs, visit.head.method.as_str());
        let text = |name| visit.parameter(name).unwrap_or_default();
        let path = || DfsPath::parse(required(visit, "path")?);
        let job = || required(visit, "job")?.parse();
        let value = match (method, name) {
            ("GET", "cluster") => cluster::describe(&user, &self.throughput).await?,
            ("GET", "files") => files::list(dfs, path()?, text("from")).await?,
            ("GET", "blocks") => files::blocks(dfs, path()?, number(visit, "offset")?).await?,
            ("POST", "directory") => dfs.mkdir(path()?).await.map(|_| json!({}))?,
            ("GET" | "HEAD", "content") => {
                let path = path()?;
                return Ok(content::download(visit, user.dfs, &path).await);
            }
            ("PUT", "content") => {
                let path = path()?;
                return Ok(content::upload(visit, user.dfs, &path).await);
            }
            ("GET", "jobs") => jobs::list(dfs).await?,
            ("GET", "job") => jobs::describe(&dfs.job(job()?).await?),
            ("POST", "kill") => jobs::describe(&dfs.kill_job(job()?).await?),
            ("GET", "attempts") => jobs::attempts(dfs, job()?, number(visit, "page")?).await?,
            ("GET", "log") => {
                jobs::log(dfs, job()?, text("attempt"), number(visit, "from")?).await?
            }
            ("GET", "stack") => jobs::stack(dfs, job()?, text("attempt")).await?,
            ("GET", "flows") => self.journals.list(dfs).await?,
            ("GET", "flow") => return self.journals.describe(dfs, path()?).await,
            _ => {
                let call = format!("{method} {name}");
                return Err(Error::new(ErrorKind::NotFound, call, "no such call"));
            }
        };
        Ok(site::json(&value))
    }
}

fn required<'a>(visit: &'a Visit<'_>, name: &str) -> Result<&'a str> {
    visit.parameter(name).ok_or_else(|| Error::invalid(name, "this parameter is needed"))
}

/// 0 if it is absent.
fn number<N: FromStr<Err: Display>>(visit: &Visit<'_>, name: &str) -> Result<N> {
    visit.parameter(name).unwrap_or("0").parse().map_err(|error| Error::invalid(name, error))
}

/// Unlike WebHDFS's, it never makes a browser ask for a password.
pub fn refusal(error: &Error) -> Reply {
    use ErrorKind::*;
    let mut reply = site::json(&json!({ "error": error.to_string() }));
    *reply.status_mut() = match error.kind() {
        Unauthenticated => StatusCode::UNAUTHORIZED,
        PermissionDenied => StatusCode::FORBIDDEN,
        NotFound | NotADirectory => StatusCode::NOT_FOUND,
        Unavailable | NotLeader | SessionExpired | OutcomeUnknown => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Other | Corrupt => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    };
    reply
}
