//! The programs that are compared, and how each is started on a workload.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use tempfile::TempDir;
use wasmill_cluster::{KAFKA_VERSION, cache_folder, dependencies, output_of};

use crate::bench::Bench;
use crate::running::Running;
use crate::stage;
use crate::workload::{Handler, Offer, Workload};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    Bare,
    Streams,
    ParallelTransactional,
    Parallel,
    Go,
    Wasmill,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bare => "bare loop",
            Self::Streams => "Kafka Streams",
            Self::ParallelTransactional => "Parallel Consumer, transactional",
            Self::Parallel => "Parallel Consumer",
            Self::Go => "Go baseline",
            Self::Wasmill => "wasmill",
        })
    }
}

impl Peer {
    pub fn is_exactly_once(self) -> bool {
        !matches!(self, Self::Parallel | Self::Go)
    }

    /// Fetches and compiles what it needs.
    pub fn build(self) -> Result<()> {
        let built = built_peers()?;
        if self == Self::Go {
            let mut go = Command::new("go");
            output_of(
                go.args(["build", "-o"])
                    .arg(built.join("baseline"))
                    .current_dir(format!("{SOURCES}/go")),
            )?;
        } else if let Some((class, class_path)) = self.java_program()? {
            let mut javac = Command::new("javac");
            javac
                .args([
                    "-Xlint:all,-classfile,-path",
                    "-Werror",
                    "-cp",
                    &class_path,
                    "-d",
                ])
                .arg(built);
            output_of(
                javac
                    .args(["Job.java", &format!("{class}.java")])
                    .current_dir(format!("{SOURCES}/java")),
            )?;
        }
        Ok(())
    }

    /// The peer's group is named after its output.
    pub fn start(
        self,
        bench: &Bench,
        workload: &Workload,
        input: &str,
        output: &str,
    ) -> Result<Running> {
        let folder = TempDir::with_prefix("wasmill-bench-")?;
        let mut command = match (self, self.java_program()?) {
            (_, Some((class, class_path))) => {
                let heap = if self == Self::Streams {
                    "-Xmx256m"
                } else {
                    "-Xmx1g"
                };
                let mut command = Command::new("java");
                command.args([
                    heap,
                    "-XX:+UseParallelGC",
                    "-XX:+UseCompactObjectHeaders",
                    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                ]);
                command.arg(format!("-Dhttp.maxConnections={}", workload.sessions));
                command.args(["-cp", &class_path, class]);
                command.args((self == Self::ParallelTransactional).then_some("transactional"));
                command
            }
            (Self::Go, _) => {
                let mut command = Command::new(built_peers()?.join("baseline"));
                command.env("GOGC", "200");
                command
            }
            (Self::Bare, _) => {
                let mut command = Command::new(std::env::current_exe()?);
                command.args(["bare", &bench.bootstrap(), input, output]);
                command
            }
            _ => {
                stage::write_project(folder.path(), bench, workload, input, output)?;
                wasmill(bench, folder.path(), "run")?
            }
        };
        let url = (workload.handler == Handler::Http).then(|| bench.service.url(workload.wait_ms));
        let texts = [
            ("BROKERS", bench.bootstrap()),
            ("INPUT", input.into()),
            ("OUTPUT", output.into()),
            ("URL", url.unwrap_or_default()),
        ];
        let per_second = match workload.offer {
            Offer::PerSecond(rate) => rate,
            _ => 0,
        };
        let numbers = [
            ("STAGES", workload.stages as u64),
            ("SESSIONS", workload.sessions),
            ("WAIT_MS", workload.wait_ms),
            ("FAIL_EVERY", workload.fail_every),
            (
                "COUNTS",
                matches!(workload.handler, Handler::Counter { .. }).into(),
            ),
            ("PER_SECOND", per_second),
        ];
        command
            .envs(texts)
            .envs(numbers.map(|(name, number)| (name, number.to_string())));
        Running::start(command, folder)
    }

    /// Its main class and class path, if it runs on the JVM.
    fn java_program(self) -> Result<Option<(&'static str, String)>> {
        let (class, name, pom) = match self {
            Self::Streams => (
                "Streams",
                format!("streams-{KAFKA_VERSION}"),
                include_str!("../peers/java/streams.xml"),
            ),
            Self::Parallel | Self::ParallelTransactional => (
                "Parallel",
                "parallel-0.5.3.3".into(),
                include_str!("../peers/java/parallel.xml"),
            ),
            _ => return Ok(None),
        };
        let (classes, jars) = (built_peers()?, dependencies(&name, pom)?);
        Ok(Some((
            class,
            format!("{}:{}/*", classes.display(), jars.display()),
        )))
    }
}

fn built_peers() -> Result<PathBuf> {
    let folder = cache_folder()?.join("peers");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// A command of wasmill's on the config in `folder`, which also has its cache.
pub fn wasmill(bench: &Bench, folder: &Path, words: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("wasmill"));
    command
        .args(words.split(' '))
        .args(["wasmill.toml", "--brokers", &bench.bootstrap()])
        .current_dir(folder)
        .env("XDG_CACHE_HOME", folder.join("cache"));
    Ok(command)
}

/// A folder with that config, and the plugin `stage.wasm`.
pub fn project(config: &str, plugin: &[u8]) -> Result<TempDir> {
    let folder = TempDir::with_prefix("wasmill-bench-")?;
    fs::write(folder.path().join("wasmill.toml"), config)?;
    fs::write(folder.path().join("stage.wasm"), plugin)?;
    Ok(folder)
}

pub fn run_config(bench: &Bench, config: &str, plugin: &[u8]) -> Result<Running> {
    let folder = project(config, plugin)?;
    Running::start(wasmill(bench, folder.path(), "run")?, folder)
}

#[cfg(test)]
mod tests {
    use super::Peer;

    #[test]
    #[ignore = "needs a JDK and Maven: run `cargo xtask test`"]
    fn java_peers_compile_without_warnings() -> anyhow::Result<()> {
        Peer::Streams.build()?;
        Peer::Parallel.build()
    }
}
