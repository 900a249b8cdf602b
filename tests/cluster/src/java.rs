//! Kafka's jars, and the commands that run classes from them.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::output_of;

pub const KAFKA_VERSION: &str = "4.4.0";

const INSTALL_JAVA: &str = "Kafka runs on Java: install JDK 25";
const INSTALL_MAVEN: &str = "Kafka's jars are fetched by Maven: install Maven 3.10";

/// The folder of Kafka's jars, which the first call fetches into the user's cache.
pub fn jars() -> Result<PathBuf> {
    dependencies(
        &format!("kafka-{KAFKA_VERSION}"),
        include_str!("../pom.xml"),
    )
}

/// The folder `name` in the user's cache, with the jars that `pom` lists.
pub fn dependencies(name: &str, pom: &str) -> Result<PathBuf> {
    require("java", INSTALL_JAVA)?;
    let cache = cache_folder()?;
    let jars = cache.join(name);
    if !jars.is_dir() {
        fetch(pom, &cache, &jars)?;
    }
    Ok(jars)
}

/// A command that runs one of Kafka's own tools, such as `org.apache.kafka.tools.TopicCommand`.
pub fn tool(class: &str) -> Result<Command> {
    let start_fast_and_quiet = [
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    ];
    java(&start_fast_and_quiet.map(String::from), class)
}

pub(crate) fn java(jvm_options: &[String], class: &str) -> Result<Command> {
    let mut command = Command::new("java");
    command.args(jvm_options);
    command.arg("-cp").arg(jars()?.join("*")).arg(class);
    Ok(command)
}

pub(crate) fn keytool() -> Result<Command> {
    require("keytool", INSTALL_JAVA)?;
    Ok(Command::new("keytool"))
}

fn fetch(pom: &str, cache: &Path, jars: &Path) -> Result<()> {
    require("mvn", INSTALL_MAVEN)?;
    eprintln!("Fetching jars into {}", jars.display());
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let staging = TempDir::new_in(cache)?;
    fs::write(staging.path().join("pom.xml"), pom)?;
    output_of(
        Command::new("mvn")
            .args(["--batch-mode", "--quiet", "dependency:copy-dependencies"])
            .arg("-DoutputDirectory=jars")
            .arg(format!("-Dkafka.version={KAFKA_VERSION}"))
            .current_dir(&staging),
    )
    .context("cannot fetch the jars")?;

    // The rename means that nobody sees half of the jars. It fails if another process won the race.
    match fs::rename(staging.path().join("jars"), jars) {
        Err(error) if !jars.is_dir() => Err(error).context("cannot store the jars"),
        _ => Ok(()),
    }
}

/// For what development fetches and builds. It is safe to delete.
pub fn cache_folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME, so that Kafka's jars have a place")?;
    Ok(base.join("wasmill-dev"))
}

fn require(program: &str, advice: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).any(|folder| folder.join(program).is_file());
    ensure!(found, "`{program}` is not on the PATH. {advice}");
    Ok(())
}
