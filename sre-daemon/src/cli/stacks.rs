//! `sre-daemon stacks`: where a service's threads are now.

use std::io::Write;

use sre_model::Stack;

use super::client::Client;
use crate::config::Config;

#[derive(clap::Args)]
pub struct StacksArgs {
    service: String,
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &StacksArgs, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let path = format!("/services/{}/stacks", args.service);
    let stacks: Vec<Stack> = Client::new(config)?.post(&path, &()).await?.json().await?;
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&stacks)?)?);
    }
    let headline = Stack::headline(&stacks);
    writeln!(
        out,
        "{}.",
        headline
            .as_deref()
            .unwrap_or("All its threads wait for work")
    )?;
    for stack in &stacks {
        writeln!(out, "\n{}", stack.title())?;
        (stack.frames.iter()).try_for_each(|frame| writeln!(out, "    {frame}"))?;
    }
    Ok(())
}
