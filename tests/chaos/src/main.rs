//! `cargo xtask chaos`. It exits with 1 if a promise is broken.

use std::env;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};
use wasmill_chaos::orders::Orders;
use wasmill_chaos::storm::{self, Protocol, Storm};
use wasmill_chaos::{Findings, control, start_cluster};

/// Checks wasmill's promises on three brokers, while things break
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// Half go to each group protocol
    #[arg(long, default_value_t = 10_000_000)]
    records: usize,
    #[arg(long, default_value_t = 104, value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    faults: usize,
    /// Fixes the input and the faults, though not their timing
    #[arg(long, default_value_t = 1, global = true)]
    seed: u64,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Subcommand)]
enum Other {
    /// Send 100,000 orders from an outbox to a points service, and then the same with ordinary clients
    Orders,
    #[command(hide = true)]
    Consume {
        brokers: String,
        name: String,
        points: String,
    },
}

fn main() -> Result<()> {
    let Arguments {
        records,
        faults,
        seed,
        other,
    } = Arguments::parse();
    let this_program = env::current_exe()?;
    let wasmill = &this_program.with_file_name("wasmill");
    match other {
        Some(Other::Consume {
            brokers,
            name,
            points,
        }) => control::consume(&brokers, &name, &points),
        Some(Other::Orders) => {
            let (mut cluster, orders) = (
                start_cluster()?,
                Orders {
                    count: 100_000,
                    kills: 20,
                    seed,
                },
            );
            judge("wasmill", orders.through_wasmill(&mut cluster, wasmill)?)?;
            let control = orders.through_ordinary_clients(&mut cluster, &this_program)?;
            println!("ordinary clients: {control}");
            ensure!(
                control != Findings::default(),
                "the faults harmed nothing, and so prove nothing"
            );
            Ok(())
        }
        None => {
            let (mut cluster, mut deck) = (start_cluster()?, storm::faults());
            for protocol in [Protocol::Classic, Protocol::Kip848] {
                let (records, faults) = (
                    records.div_ceil(2),
                    Vec::from_iter(deck.by_ref().take(faults.div_ceil(2))),
                );
                let title = format!("{protocol:?}, {records} records, {} faults", faults.len());
                judge(
                    &title,
                    Storm {
                        wasmill,
                        protocol,
                        records,
                        faults,
                        seed,
                    }
                    .run(&mut cluster)?,
                )?;
            }
            Ok(())
        }
    }
}

fn judge(title: &str, findings: Findings) -> Result<()> {
    println!("{title}: {findings}");
    ensure!(findings == Findings::default(), "a promise was broken");
    Ok(())
}
