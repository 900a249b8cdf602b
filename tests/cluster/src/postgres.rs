//! Real PostgreSQL on loopback, from the programs that `pg_config` points to.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::Watchdog;
use crate::{Process, Signal, free_port, output_of};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Postgres {
    server: Option<Process>,
    programs: PathBuf,
    port: u16,
    /// Of the server's files.
    owner: u32,
    folder: TempDir,
    _folder_watchdog: Watchdog,
}

impl Postgres {
    pub const PASSWORD: &str = "loopback-only";

    /// With a certificate and its key, in PEM, it also offers TLS.
    pub fn start(tls: Option<(&str, &str)>) -> Result<Self> {
        let folder = TempDir::with_prefix("wasmill-postgres-")?;
        let user = folder.path().metadata()?.uid();
        let mut postgres = Self {
            server: None,
            programs: output_of(Command::new("pg_config").arg("--bindir"))?
                .trim()
                .into(),
            port: free_port()?,
            owner: if user == 0 { NOBODY } else { user },
            _folder_watchdog: Watchdog::removing(folder.path())?,
            folder,
        };
        chown(postgres.folder.path(), Some(postgres.owner), None)?;
        postgres.write("password", Self::PASSWORD)?;
        let initdb = "--pgdata=data --username=postgres --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync";
        output_of(postgres.as_owner("initdb").args(initdb.split(' ')))?;
        let (port, offers_tls) = (postgres.port, tls.is_some());
        let settings = format!(
            "port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\nfsync=off\nssl={offers_tls}\n"
        );
        postgres.write("data/postgresql.auto.conf", &settings)?;
        if let Some((certificate, key)) = tls {
            postgres.write("data/server.crt", certificate)?;
            postgres.write("data/server.key", key)?;
        }
        postgres.resume()?;
        Ok(postgres)
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://postgres:{}@127.0.0.1:{}/postgres",
            Self::PASSWORD,
            self.port
        )
    }

    /// Prints bare rows, and stops at the first error.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args(["-XqAt", "-vON_ERROR_STOP=1", &self.url()]);
        psql
    }

    pub fn run(&self, sql: &str) -> Result<String> {
        Ok(output_of(self.psql().args(["-c", sql]))?.trim().into())
    }

    /// Cuts every connection, with no checkpoint.
    pub fn crash(&mut self) -> Result<()> {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::Quit)?;
            server.wait(START_LIMIT)?;
        }
        Ok(())
    }

    pub fn resume(&mut self) -> Result<()> {
        let log = self.folder.path().join("log");
        let server = Process::spawn(
            self.as_owner("postgres")
                .arg("-Ddata")
                .stderr(File::create(&log)?),
        )?;
        self.server = Some(server);
        let began = Instant::now();
        while self.run("SELECT 1").is_err() {
            ensure!(
                began.elapsed() < START_LIMIT,
                "PostgreSQL did not start:\n{}",
                fs::read_to_string(&log)?
            );
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn as_owner(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).uid(self.owner);
        command
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.path().join(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(chown(path, Some(self.owner), None)?)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike `kill -9`, this also ends its children and frees its shared memory.
        drop(self.crash());
    }
}
