//! `wasmill new` and `wasmill build`.

use std::path::Path;
use std::time::Instant;

use bytesize::ByteSize;

use super::arguments::New;
use crate::config::{Build, Config};
use crate::tools::{Usage, build, scaffold};

pub fn new(New { folder, lang }: &New) -> anyhow::Result<()> {
    scaffold::create(folder, *lang)?;
    eprintln!(
        "Created {}, whose handler is in {}. Next, in that folder:\n
    wasmill build wasmill.toml
    wasmill test wasmill.toml
    wasmill run wasmill.toml --input sample.jsonl",
        folder.display(),
        lang.source()
    );
    Ok(())
}

pub fn build(path: &Path, config: &Config) -> anyhow::Result<()> {
    let builds = build::builds(config);
    anyhow::ensure!(
        !builds.is_empty(),
        Usage(format!(
            "no stage of {} has a build command\n  help: add build = 'COMMAND' to a stage, with a \
             command that writes its plugin to \"$WASMILL_OUTPUT\"",
            path.display()
        ))
    );
    builds.into_iter().try_for_each(build_one)
}

pub fn build_one(build: &Build) -> anyhow::Result<()> {
    let plugin = build.plugin.display();
    tracing::info!("building {plugin}");
    let start = Instant::now();
    let built = build::run(build)?;
    let note = if built.changed { "" } else { ", unchanged" };
    tracing::info!(
        "built {plugin} in {:.1?} ({}{note})",
        start.elapsed(),
        ByteSize(built.bytes as u64)
    );
    Ok(())
}
