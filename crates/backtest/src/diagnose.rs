//! `diagnose`: the suspects for a stretch of history.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use sre_detect::HINDSIGHT_TICKS;
use sre_model::{Suspect, Tick};

use crate::history::{History, Round};
use crate::progress::Progress;
use crate::{Input, Parquet, printable};

const SHOWN_TO_PEOPLE: usize = 5;

#[derive(Debug, clap::Args)]
pub struct DiagnoseArgs {
    /// When the trouble began. Earlier rows show what is usual
    #[arg(long, value_name = "TIME")]
    from: String,
    /// The last time to look at
    #[arg(long, value_name = "TIME")]
    to: String,
    /// Print the suspects as JSON, likeliest first
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

pub fn diagnose(args: DiagnoseArgs, parquet: Parquet, out: &mut dyn Write) -> Result<()> {
    let input = &args.input;
    let from = input.time(&args.from).context("--from")?;
    let to = input.time(&args.to).context("--to")?;
    ensure!(from <= to, "--from ({from}) is after --to ({to})");
    let lead_in = input.server.step * HINDSIGHT_TICKS as i32;
    let range = from.checked_sub(lead_in)?..=to;
    let mut history = History::read(input, range, parquet, &mut Progress::new(!args.json))?;

    let (first, last) = history.span();
    ensure!(
        !history.rounds(from..=to).is_empty(),
        "no row lies between {from} and {to}; the history runs from {first} to {last}"
    );
    history.keep(first..=to)?;
    let (before, during) = (history.rounds(..from), history.rounds(from..));
    if before.is_empty() {
        eprintln!("note: no row lies before --from, so only plainly bad figures stand out");
    }
    let ticks = |rounds: &[Round]| -> Vec<Tick> {
        rounds.iter().map(|&round| history.tick(round)).collect()
    };
    let usual = ticks(&before[before.len().saturating_sub(HINDSIGHT_TICKS)..]);
    let suspects = sre_detect::diagnose(&usual, &ticks(&during), &history.calls());

    if args.json {
        serde_json::to_writer_pretty(&mut *out, &serde_json::json!({ "suspects": suspects }))?;
        writeln!(out)?;
    } else if suspects.is_empty() {
        writeln!(
            out,
            "No service was slower or failed more than usual from {from} to {to}."
        )?;
    } else {
        writeln!(out, "Suspects from {from} to {to}, likeliest first:")?;
        print(&suspects, out)?;
    }
    Ok(())
}

fn print(suspects: &[Suspect], out: &mut dyn Write) -> Result<()> {
    for (place, suspect) in (1..).zip(suspects.iter().take(SHOWN_TO_PEOPLE)) {
        let name = printable(&suspect.service);
        writeln!(out, "\n{place}. {name} (score {:.1})", suspect.score)?;
        for line in &suspect.evidence {
            writeln!(out, "    {}", printable(line))?;
        }
    }
    if suspects.len() > SHOWN_TO_PEOPLE {
        writeln!(out, "\n--json lists all {}.", suspects.len())?;
    }
    Ok(())
}
