//! What the soak's users do. Each chore has files of its own, and runs one turn at a time.
//!
//! Contents are a function of the path's slot, so every read is checked. Many names are used only
//! once, which finds tables that are keyed by path.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use dfs_client::{Client, Config, Error, ErrorKind, Result, Settings, XattrMode, settings};
use dfs_cluster::Cluster;
use futures_util::TryStreamExt;
use http::Method;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::web::Web;

const SMALL_FILES: u64 = 200;
const LARGE_BYTES: usize = 10 << 20;
/// More than a pipe and a writer's buffer hold, so that some of it reaches the datanodes.
const PART_BYTES: usize = 1 << 20;
const APPENDS_PER_FILE: u64 = 20;
const LARGE: &str = "/soak/large";
const TEXT: &str = "/soak/text";

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    SmallFile,
    LargeFile,
    Append,
    Tree,
    WebSmallFile,
    WebLargeFile,
    WebAppend,
    ShortLivedClient,
    RefusedCalls,
    AbandonedTransfers,
    KilledWriter,
    RustJob,
    StreamingJob,
    FailedJob,
}

/// With how often each is done.
pub const CHORES: [(Chore, Duration); 14] = [
    (Chore::SmallFile, Duration::from_millis(200)),
    (Chore::LargeFile, Duration::from_secs(13)),
    (Chore::Append, Duration::from_secs(1)),
    (Chore::Tree, Duration::from_millis(500)),
    (Chore::WebSmallFile, Duration::from_millis(500)),
    (Chore::WebLargeFile, Duration::from_secs(17)),
    (Chore::WebAppend, Duration::from_secs(1)),
    (Chore::ShortLivedClient, Duration::from_secs(1)),
    (Chore::RefusedCalls, Duration::from_secs(1)),
    (Chore::AbandonedTransfers, Duration::from_secs(5)),
    (Chore::KilledWriter, Duration::from_secs(7)),
    (Chore::RustJob, Duration::from_secs(11)),
    (Chore::StreamingJob, Duration::from_secs(19)),
    (Chore::FailedJob, Duration::from_secs(29)),
];

pub struct Users {
    dfs: Client,
    /// The same client, with local reads sent over QUIC.
    remote: Client,
    web: Web,
    config: Config,
    config_path: PathBuf,
    binary: PathBuf,
    noise: Bytes,
}

fn small_path(slot: u64) -> String {
    format!("/soak/small/{}", slot % SMALL_FILES)
}

fn expect(path: &str, read: &[u8], written: &[u8]) -> Result<()> {
    if read == written { Ok(()) } else { Err(Error::corrupt(path, "it is not as it was written")) }
}

fn expect_refusal<T>(what: &str, outcome: Result<T>) -> Result<()> {
    outcome.err().map(drop).ok_or_else(|| Error::new(ErrorKind::Other, what, "it succeeded"))
}

impl Users {
    pub async fn prepare(cluster: &Cluster, binary: &Path) -> Result<Self> {
        let config = cluster.config()?;
        let dfs = Client::new(&config)?;
        let mut over_quic: Settings = config.settings.clone();
        over_quic.set(settings::SHORT_CIRCUIT.key, "false")?;
        let mut noise = vec![0; LARGE_BYTES];
        fastrand::fill(&mut noise);
        let this = Self {
            remote: dfs.with_settings(&over_quic),
            web: Web::new(cluster, &config.token)?,
            config_path: cluster.config_path(),
            binary: binary.into(),
            noise: noise.into(),
            config,
            dfs,
        };
        for slot in 0..SMALL_FILES {
            this.dfs.create(small_path(slot)).parents().write(this.small(slot)).await?;
        }
        this.dfs.write(LARGE, this.noise.clone()).await?;
        let line = |number| format!("line {number} has word-{}\n", number % 97);
        this.dfs.write(TEXT, (0..5000).map(line).collect::<String>()).await?;
        Ok(this)
    }

    /// From nothing to 100 KiB, so on both sides of the size that datanodes journal.
    fn small(&self, slot: u64) -> Bytes {
        let slot = (slot % SMALL_FILES) as usize;
        self.noise.slice(slot..slot + slot * slot * 5 / 2)
    }

    pub async fn perform(&self, chore: Chore, turn: u64) -> Result<()> {
        let reader = if turn.is_multiple_of(2) { &self.dfs } else { &self.remote };
        match chore {
            Chore::SmallFile => {
                self.dfs.write(small_path(turn), self.small(turn)).await?;
                self.read_small(reader).await
            }
            Chore::LargeFile => {
                self.dfs.write(LARGE, self.noise.clone()).await?;
                expect(LARGE, &reader.read(LARGE).await?, &self.noise)
            }
            Chore::Append => self.append(turn).await,
            Chore::Tree => self.tree(turn).await,
            Chore::WebSmallFile => self.web_file(&format!("small-{turn}"), self.small(turn)).await,
            Chore::WebLargeFile => {
                self.web_file(&format!("large-{turn}"), self.noise.clone()).await
            }
            Chore::WebAppend => self.web_append(turn).await,
            Chore::ShortLivedClient => self.visit(turn).await,
            Chore::RefusedCalls => self.be_refused(turn).await,
            Chore::AbandonedTransfers => self.abandon(turn).await,
            Chore::KilledWriter => self.kill_a_writer(turn).await,
            Chore::RustJob => {
                self.job(&["example", "wordcount", TEXT, "/soak/counts"]).await?;
                self.dfs.remove_all("/soak/counts").await
            }
            Chore::StreamingJob => self.streaming("/soak/lines", "cat").await,
            Chore::FailedJob => {
                expect_refusal("a job of `false`", self.streaming("/soak/never", "false").await)
            }
        }
    }

    async fn read_small(&self, dfs: &Client) -> Result<()> {
        let slot = fastrand::u64(..SMALL_FILES);
        expect(&small_path(slot), &dfs.read(small_path(slot)).await?, &self.small(slot))
    }

    async fn append(&self, turn: u64) -> Result<()> {
        const LOG: &str = "/soak/log";
        let mut log = match turn % APPENDS_PER_FILE {
            0 => self.dfs.create_log(LOG).overwrite().await?,
            _ => self.dfs.append(LOG).await?,
        };
        let start = log.length();
        log.write_bytes(self.noise.slice(..3000)).await?;
        log.sync().await?;
        log.write_bytes(self.noise.slice(3000..5000)).await?;
        log.close().await?;
        expect(LOG, &self.dfs.open(LOG).await?.read_range(start..).await?, &self.noise[..5000])?;
        if turn.is_multiple_of(5) {
            self.dfs.truncate(LOG, start + 100).await?;
        }
        Ok(())
    }

    /// The attribute is there to fill the log's segments, which have a fixed size.
    async fn tree(&self, turn: u64) -> Result<()> {
        let (dfs, [made, moved]) =
            (&self.dfs, ["made", "moved"].map(|it| format!("/soak/{it}-{turn}")));
        for name in ["a/1", "a/2", "b/1"] {
            dfs.create(format!("{made}/{name}")).parents().write("").await?;
        }
        dfs.set_xattr(&made, "user.note", self.noise.slice(..16_000), XattrMode::Any).await?;
        dfs.rename(&made, &moved).await?;
        dfs.list("/soak/small").try_for_each(async |_| Ok(())).await?;
        dfs.summary("/soak").await?;
        dfs.remove_all(&moved).await
    }

    async fn web_file(&self, name: &str, contents: Bytes) -> Result<()> {
        let (web, path) = (&self.web, format!("/soak/web/{name}"));
        web.call(Method::PUT, &format!("{path}.new?op=CREATE"), contents.clone()).await?;
        let rename = format!("{path}.new?op=RENAME&destination={path}");
        web.call(Method::PUT, &rename, Bytes::new()).await?;
        web.get(&format!("{path}?op=GETFILESTATUS")).await?;
        web.get("/soak/web?op=LISTSTATUS").await?;
        expect(&path, &web.get(&format!("{path}?op=OPEN")).await?, &contents)?;
        web.call(Method::DELETE, &format!("{path}?op=DELETE"), Bytes::new()).await.map(drop)
    }

    async fn web_append(&self, turn: u64) -> Result<()> {
        let path = format!("/soak/web-logs/{}", turn / APPENDS_PER_FILE);
        if turn.is_multiple_of(APPENDS_PER_FILE) {
            dfs_client::fs::unless_absent(self.dfs.remove_all("/soak/web-logs").await)?;
            self.dfs.create(&path).parents().write("").await?;
        }
        let target = format!("{path}?op=APPEND");
        self.web.call(Method::POST, &target, self.noise.slice(..4000)).await.map(drop)
    }

    /// With a token and connections of its own. Every other one leaves without a word.
    async fn visit(&self, turn: u64) -> Result<()> {
        let token = self.dfs.create_token(&self.dfs.whoami().await?.user, None).await?;
        let visitor = Client::new(&Config { token: token.token, ..self.config.clone() })?;
        visitor.write("/soak/visited", self.small(turn)).await?;
        self.read_small(&visitor).await?;
        if turn.is_multiple_of(2) {
            visitor.close().await;
        }
        self.dfs.revoke_token(&token.info.unwrap_or_default().id).await
    }

    async fn be_refused(&self, turn: u64) -> Result<()> {
        let absent = format!("/soak/absent-{turn}/file");
        expect_refusal(TEXT, self.dfs.create(TEXT).write("again").await)?;
        expect_refusal(&absent, self.dfs.append(&absent).await)?;
        expect_refusal("a wrong token", self.dfs.with_token(&absent).mkdir("/denied").await)?;
        let append = format!("{absent}?op=APPEND");
        expect_refusal(&append, self.web.call(Method::POST, &append, self.small(turn)).await)
    }

    async fn abandon(&self, turn: u64) -> Result<()> {
        let (path, part) = (format!("/soak/abandoned-{turn}"), self.noise.slice(..PART_BYTES));
        let mut writer = self.dfs.create(&path).await?;
        writer.write_bytes(part.clone()).await?;
        writer.flush().await?;
        let upload = format!("{path}?op=CREATE");
        let _upload = self.web.begin_upload(Method::PUT, &upload, &part).await?;
        let download = format!("{LARGE}?op=OPEN");
        let _download = self.web.begin(Method::GET, &download, Bytes::new()).await?;
        self.remote.open(LARGE).await?.read_chunk().await.map(drop)
    }

    async fn kill_a_writer(&self, turn: u64) -> Result<()> {
        let mut put = self.command();
        put.args(["-put", "-", &format!("/soak/killed-{turn}")]).stdin(Stdio::piped());
        let mut put = put.spawn()?;
        if let Some(input) = &mut put.stdin {
            input.write_all(&self.noise[..2 * PART_BYTES]).await?;
        }
        put.start_kill()?;
        put.wait().await?;
        Ok(())
    }

    /// The mapper also prints, so that its attempt has a log.
    async fn streaming(&self, output: &str, program: &str) -> Result<()> {
        let mapper = format!("sh -c 'echo mapping >&2; {program}'");
        let files = ["streaming", "-input", TEXT, "-output", output, "--overwrite"];
        let commands = ["-mapper", &mapper, "-reducer", "wc -l", "-Dmapreduce.map.maxattempts=2"];
        self.job(&[&files[..], &commands].concat()).await
    }

    async fn job(&self, arguments: &[&str]) -> Result<()> {
        let output = self.command().arg("job").args(arguments).output().await?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        output.status.success().then_some(()).ok_or_else(|| Error::unavailable("a job", complaint))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.env("DFS_CONFIG", &self.config_path).env_remove("DFS_TOKEN").kill_on_drop(true);
        command
    }
}
