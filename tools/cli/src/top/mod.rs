//! `tickwire top`: a server's worst connections, live on a terminal or once for a script.

mod live;
mod text;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use minreq::Method;
use tickwire::escaped;
use tickwire::settings::parse_positive_duration;

use crate::inspect::{Inspector, selector};
use crate::options::{Address, count_up_to};
use crate::stdout::say;

/// The time between the two looks at a connection that its channels' rates come from.
const RATE_SPAN: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// The server's --inspect address; a port alone is on loopback
    #[arg(value_name = "ADDR")]
    server: Address,
    /// Open this connection: its id such as 3.0, a user id, or an IP address with or without a port
    #[arg(value_parser = selector)]
    connection: Option<String>,
    /// List only the connections of this user id or address
    #[arg(long, value_parser = selector, value_name = "WHO", conflicts_with = "connection")]
    find: Option<String>,
    /// The most connections to list
    #[arg(long, default_value_t = 50, value_parser = count_up_to(1000), value_name = "N")]
    limit: usize,
    /// How often to look again
    #[arg(long, default_value = "1s", value_parser = parse_positive_duration, value_name = "T")]
    interval: Duration,
    /// Print once and exit, as it does without a terminal
    #[arg(long)]
    once: bool,
    /// Print the server's answer once, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (inspector, find) = (Inspector(args.server.clone()), args.find.as_deref());
    let opened: Option<String> = args.connection.as_ref().map(|wanted| inspector.find(wanted)).transpose()?;
    let lines: Vec<String> = match opened {
        _ if args.json => {
            let path = opened.map_or_else(|| Inspector::list_path(find, args.limit), |id| format!("/{id}"));
            vec![inspector.request(Method::Get, &path)?]
        }
        _ if !args.once && std::io::stdout().is_terminal() && std::io::stdin().is_terminal() => {
            return live::run(&inspector, args, opened);
        }
        Some(id) => {
            let (earlier, at) = (inspector.detail(&id)?, Instant::now());
            std::thread::sleep(RATE_SPAN);
            text::detail(&inspector.detail(&id)?, Some((&earlier, at.elapsed())))
        }
        None => text::list(&inspector.list(find, args.limit)?),
    };
    Ok(lines.iter().try_for_each(|line| say(escaped(line)))?)
}
