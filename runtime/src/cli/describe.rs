//! `wasmill completions`, `schema` and `outbox ddl`, which print text for other programs.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::arguments::Arguments;
use crate::config::{self, Config};
use crate::ingest::outbox;
use crate::tools::Usage;

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    // Into memory first, since the generator panics if its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "wasmill", &mut script);
    print(&script)
}

pub fn schema() -> anyhow::Result<()> {
    print(format!("{:#}\n", config::json_schema()).as_bytes())
}

fn print(text: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text)?;
    Ok(out.flush()?)
}

pub fn outbox_ddl(config: &Config) -> anyhow::Result<()> {
    let missing = || {
        Usage(
            "the config has no outbox\n  help: add an [outbox] with a name, a url and topics"
                .into(),
        )
    };
    let outbox = config.outbox.as_ref().ok_or_else(missing)?;
    Ok(io::stdout().write_all(outbox::ddl(outbox).as_bytes())?)
}
