//! `wasmill completions` and `wasmill schema`, which describe wasmill to shells and editors.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::arguments::Arguments;
use crate::config;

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
