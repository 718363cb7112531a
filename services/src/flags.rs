//! The flags of the demo and the game day. `cargo xtask` reads them too, to install what they need.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Demo {
    /// Diagnose with a small local model, installing Ollama and SmolLM2 if they are missing
    #[arg(long)]
    pub llm: bool,
    /// Seconds of calm between self-inflicted faults; 0 for none
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub break_every: u32,
    /// Begin with this many faults in quick succession, to have history to look at
    #[arg(long, value_name = "FAULTS", default_value_t = 0)]
    pub history: usize,
    /// End once the history is filled
    #[arg(long, requires = "keep")]
    pub history_only: bool,
    /// Whether the daemon only watches, asks first, or acts
    #[arg(long, default_value = "auto", value_parser = ["observe", "approve", "auto"])]
    pub mode: String,
    /// Spread the shop over this many hosts, joined by NATS
    #[arg(long, value_parser = ["3"], conflicts_with_all = ["llm", "history", "extra_toml", "keep"])]
    pub hosts: Option<String>,
    /// Listen on free ports instead of 7070 and 8000 to 8007
    #[arg(long)]
    pub free_ports: bool,
    /// Settings to lay over the daemon's configuration, such as 'detect.k = 2.5'
    #[arg(
        long,
        value_name = "TOML",
        default_value = "",
        hide_default_value = true
    )]
    pub extra_toml: String,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Gameday {
    /// Run one sequence of faults with learning off and on, and compare
    #[arg(long)]
    pub learning: bool,
    /// Use real stacks from Debian's packages in place of the shop, and compare with Monit
    #[arg(long, conflicts_with_all = ["learning", "rate"])]
    pub real: bool,
    /// Run only the cases whose name contains this
    #[arg(long, value_name = "TEXT", conflicts_with = "learning")]
    pub only: Option<String>,
    /// Inject nothing for this long, and count the incidents
    #[arg(long, value_name = "MINUTES", conflicts_with_all = ["learning", "only"])]
    pub calm: Option<u32>,
    /// Repeat the harmless events of the real stacks for this long, and count the pages
    #[arg(
        long,
        value_name = "MINUTES",
        requires = "real",
        conflicts_with = "calm"
    )]
    pub harmless: Option<u32>,
    /// Compare a model's diagnoses with the evidence's, installing Ollama and SmolLM2 if they are missing
    #[arg(long, conflicts_with_all = ["learning", "real", "calm"])]
    pub llm: bool,
    /// Settings to lay over the daemon's configuration, such as another [llm]
    #[arg(
        long,
        value_name = "TOML",
        default_value = "",
        hide_default_value = true,
        requires = "llm"
    )]
    pub extra_toml: String,
    /// Spread the shop over this many hosts, joined by NATS
    #[arg(long, value_parser = ["3"], conflicts_with_all = ["learning", "real", "only", "calm", "llm", "rate", "keep"])]
    pub hosts: Option<String>,
    /// Play 10,000 simulated worlds against the real detector and policy, with no root
    #[arg(long, conflicts_with_all = ["learning", "real", "only", "calm", "llm", "hosts", "rate", "keep", "dev"])]
    pub simulate: bool,
    /// Replay one simulated world, and print its events and incidents
    #[arg(long, requires = "simulate")]
    pub seed: Option<u64>,
    /// Orders a second; capacities follow it
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(10..=150))]
    pub rate: u32,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    /// Use the dev profile, which builds sooner and runs slower
    #[arg(long)]
    pub dev: bool,
    /// Keep the configuration, the logs and the database in this new folder
    #[arg(long, value_name = "FOLDER")]
    pub keep: Option<PathBuf>,
    /// Where `cargo xtask` has put the model for --llm
    #[arg(long, hide = true)]
    pub ollama: Option<PathBuf>,
}
