//! The shop's services and traffic, and the demo and game day that run them under the daemon.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use shop::{Programs, demo, flags, gameday, service, stack, traffic};

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Serve /checkout, by calling inventory and then notification
    Orders {
        #[command(flatten)]
        settings: service::Settings,
        #[arg(long)]
        inventory: SocketAddr,
        #[arg(long)]
        notification: SocketAddr,
    },
    /// Serve /stock/{item}
    Inventory {
        #[command(flatten)]
        settings: service::Settings,
        /// A Redis server to ask on every request
        #[arg(long)]
        redis: Option<SocketAddr>,
    },
    /// Serve /notify
    Notification(service::Settings),
    /// Keep orders flowing
    Traffic(traffic::Settings),
    /// Run the shop under the daemon, and keep breaking it (as root)
    Demo(flags::Demo),
    /// Inject every fault, and score the daemon (as root)
    Gameday(flags::Gameday),
    #[command(hide = true)]
    Reap { folder: PathBuf },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // A hang keeps thousands of connections open, and the usual soft limit is 1,024.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    match Command::parse() {
        Command::Orders {
            settings,
            inventory,
            notification,
        } => service::serve(settings, service::orders(inventory, notification)).await,
        Command::Inventory { settings, redis } => {
            service::serve(settings, service::inventory(redis)).await
        }
        Command::Notification(settings) => service::serve(settings, service::notification()).await,
        Command::Traffic(settings) => traffic::run(settings).await,
        Command::Demo(settings) => demo::run(&programs()?, settings).await,
        Command::Gameday(settings) => gameday::run(&programs()?, settings).await,
        Command::Reap { folder } => stack::reap(&folder),
    }
}

fn programs() -> Result<Programs> {
    Ok(Programs::beside(std::env::current_exe()?))
}
