//! Measures Kemward beside its peers and prints ratios. docs/reference/performance.md gives the method.

mod algorithms;
mod clock;
mod files;
mod memory;
mod rows;
mod setup;
mod sockets;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::rows::Row;
use crate::setup::{Setup, Side};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures Kemward and a peer in turns. A ratio above 1.0 means that Kemward takes less time.
#[derive(Parser)]
#[command(name = "scripts/bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// Run only the rows whose names contain one of these
    rows: Vec<String>,
    /// Match whole names
    #[arg(long)]
    exact: bool,
    /// Take three turns, each a tenth as long: a check that everything runs, not a measurement
    #[arg(long)]
    quick: bool,
    /// How many turns each side takes
    #[arg(long, default_value_t = 61, conflicts_with = "quick", value_parser = clap::value_parser!(u16).range(1..))]
    turns: u16,
    /// Run one side alone, for a profiler
    #[arg(long, value_name = "SIDE")]
    only: Option<Side>,
    /// List the rows
    #[arg(long)]
    list: bool,
    /// Print the bytes in a server's first flight, with and without KEMTLS and a remembered chain
    #[arg(long, exclusive = true)]
    sizes: bool,
    /// Print a terminator's wake-ups and the TCP segments for each short connection
    #[arg(long, exclusive = true)]
    counts: bool,
    #[command(subcommand)]
    child: Option<Child>,
}

/// The processes that the benchmark starts from its own program.
#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    Terminator(sockets::Terminator),
    #[command(hide = true)]
    Tunnel(sockets::tunnel::Tunnel),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result {
    match arguments.child {
        Some(Child::Terminator(terminator)) => return terminator.run(),
        Some(Child::Tunnel(tunnel)) => return tunnel.run(),
        None => {}
    }
    if arguments.sizes {
        return memory::kemtls::print_sizes();
    }
    if arguments.counts {
        return sockets::counts::print();
    }
    let names = &arguments.rows;
    if let Some(name) = names.iter().find(|name| !rows::all().any(|row| row.name.contains(*name))) {
        return Err(format!("no row's name contains {name:?}; --list shows them").into());
    }
    let fits =
        |row: &Row, name: &String| if arguments.exact { row.name == name } else { row.name.contains(name) };
    let rows = rows::all().filter(|row| names.is_empty() || names.iter().any(|name| fits(row, name)));
    if arguments.list {
        rows.for_each(|row| println!("{}", row.name));
        return Ok(());
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build, so its figures mean nothing");
    }

    kemward_tls::warm_up();
    let (turns, shorten) = if arguments.quick { (3, 10) } else { (arguments.turns, 1) };
    println!("{:<24}{:<14}{:>9}{:>9}{:>7}  quartiles", "row", "µs per", "kemward", "peer", "ratio");
    for row in rows {
        let sides = arguments.only.map_or(vec![Side::Kemward, row.peer], |side| vec![side]);
        let costs = measure(row, &sides, turns.div_ceil(row.thinning), row.units_per_turn.div_ceil(shorten));
        print(row, &sides, &costs.map_err(|error| format!("{}: {error}", row.name))?);
    }
    Ok(())
}

/// For each side, the CPU microseconds that one unit took in each turn.
fn measure(row: &Row, sides: &[Side], turns: u16, units: usize) -> Result<Vec<Vec<f64>>> {
    if sides.iter().any(|side| ![Side::Kemward, row.peer].contains(side)) {
        return Err("that side is not in this row".into());
    }
    let setup = Setup::new(row.algorithm, row.kind)?;
    let mut workloads = sides.iter().map(|side| (row.start)(&setup, *side)).collect::<Result<Vec<_>>>()?;
    // OpenSSL is a new process each time, so it has nothing to warm.
    for (warm_up, _) in workloads.iter_mut().zip(sides).filter(|(_, side)| **side != Side::Openssl) {
        warm_up(units)?;
    }
    let mut costs = vec![Vec::new(); sides.len()];
    for turn in 0..usize::from(turns) {
        // Each side goes first as often as the other, in case the order matters.
        for side in (0..sides.len()).map(|place| (place + turn) % sides.len()) {
            costs[side].push(workloads[side](units)?.as_secs_f64() * 1e6 / units as f64);
        }
    }
    Ok(costs)
}

fn print(row: &Row, sides: &[Side], costs: &[Vec<f64>]) {
    let median = |wanted| {
        let found = sides.iter().position(|side| *side == wanted);
        found.map_or("-".into(), |side| format!("{:.1}", quartiles(costs[side].clone())[1]))
    };
    print!("{:<24}{:<14}{:>9}{:>9}", row.name, row.unit, median(Side::Kemward), median(row.peer));
    if let [ours, theirs] = costs {
        // Neighbouring turns share the machine's mood, so they are compared in pairs.
        let [low, ratio, high] =
            quartiles(ours.iter().zip(theirs).map(|(ours, theirs)| theirs / ours).collect());
        print!("{ratio:>7.2}  {low:.2} to {high:.2}");
    }
    println!();
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
