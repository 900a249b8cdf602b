//! `cargo xtask`: set-up and chores. `docs/development.md` is the manual.

mod cargo;
mod dist;
mod kafka;
mod languages;
mod plugins;
mod toolchain;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Set-up and chores for working on wasmill
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run Apache Kafka on loopback until Ctrl-C
    Kafka {
        /// How many brokers
        #[arg(long, default_value = "1")]
        #[arg(value_parser = PossibleValuesParser::new(["1", "3"]).try_map(|n| n.parse::<usize>()))]
        brokers: usize,
        /// The first broker's port; the others count up from it
        #[arg(long, default_value_t = 9092)]
        port: u16,
    },
    /// Start a broker and run the tests, including those that need Kafka
    Test {
        /// Passed to the test binaries: name filters, --nocapture and so on
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Rebuild the committed Wasm files
    Plugins {
        /// Change nothing, and fail if they do not match their source
        #[arg(long)]
        check: bool,
    },
    /// Check formatting, and run each language's linter and type checker
    Lint,
    /// Write a release archive and its checksum to target/dist
    Dist {
        /// Pack this wasmill binary, and build none
        #[arg(long, value_name = "PATH")]
        binary: Option<PathBuf>,
        /// The Cargo profile to build with
        #[arg(long, default_value = "release", conflicts_with = "binary")]
        profile: String,
    },
    /// Build in release mode and run the benchmarks
    #[command(disable_help_flag = true)]
    Bench {
        /// Passed to the benchmark program
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Build in release mode, and check the promises on three brokers while things break
    #[command(disable_help_flag = true)]
    Chaos {
        /// Passed to the chaos program
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Kafka { brokers, port } => kafka::serve(brokers, port),
        Task::Test { args } => {
            cargo::test(&args)?;
            if has_filter(&args) {
                return Ok(());
            }
            plugins::test()
        }
        Task::Plugins { check: false } => plugins::build(),
        Task::Plugins { check: true } => plugins::check(),
        Task::Lint => {
            cargo::lint()?;
            plugins::lint()?;
            languages::lint()
        }
        Task::Dist { binary, profile } => dist::build(binary, &profile),
        Task::Bench { args } => cargo::run_released("wasmill-bench", &args),
        Task::Chaos { args } => cargo::run_released("wasmill-chaos", &args),
    }
}

/// Whether the arguments of a test binary name some tests, rather than only set options.
fn has_filter(args: &[String]) -> bool {
    const TAKE_A_VALUE: [&str; 4] = ["--color", "--format", "--skip", "--test-threads"];
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        if TAKE_A_VALUE.contains(&arg.as_str()) {
            args.next();
        } else if !arg.starts_with('-') {
            return true;
        }
    }
    false
}

/// The top of the repository.
pub fn root() -> PathBuf {
    // `cargo run` sets this again, which stays right when checkouts share a target folder.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&xtask).parent();
    root.expect("xtask is inside the repository").into()
}

/// Where Cargo builds, as an absolute path.
pub fn target_dir() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .and_then(|folder| std::path::absolute(folder).ok())
        .unwrap_or_else(|| root().join("target"))
}

#[cfg(test)]
mod tests {
    use super::has_filter;

    #[test]
    fn only_a_test_name_is_a_filter() {
        let filters = |line: &str| {
            let args: Vec<_> = line.split_whitespace().map(String::from).collect();
            has_filter(&args)
        };
        assert!(filters("rebalance"));
        assert!(filters("--test-threads 1 rebalance"));
        assert!(!filters(""));
        assert!(!filters("--nocapture --skip rebalance --test-threads=1"));
    }
}
