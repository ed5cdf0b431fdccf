//! What `serve` and `tunnel` share: from their settings to a running process.

mod file;
mod gauges;
mod layers;
mod reload;
mod run_flags;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgMatches, Args, FromArgMatches};
use kemward_proxy::{Current, Limits, Listener, Log, Metrics, Running, Service};

use self::layers::{Layer, Plan, RouteLayer};
use self::reload::Reloader;
pub use self::run_flags::{RunFlags, address};
use crate::failure::{Failure, Result};
use crate::inputs::Inputs;
use crate::message::say;

/// A command that listens. One value of it holds the flags of one route.
pub trait Listening: Args + FromArgMatches + 'static {
    fn address(&self) -> SocketAddr;

    fn running(&self) -> &RunFlags;

    /// Builds one listener. `name` stays the same across reloads.
    fn build(routes: &[RouteFlags<Self>], name: &str, inputs: &mut Inputs) -> Result<Built>;
}

pub struct RouteFlags<Flags> {
    pub flags: Flags,
    pub matches_alpn: bool,
    pub place: String,
}

pub struct Built {
    pub service: Service,
    pub limits: Limits,
    /// Makes the text that follows "listening on ADDRESS".
    pub greeting: Box<dyn Fn(SocketAddr) -> String>,
}

/// A listener's address as it was asked for, and how many before it asked for the same, which port 0 allows.
type Name = (SocketAddr, usize);

struct Source {
    typed: Layer,
    file: Option<PathBuf>,
}

impl Source {
    fn plan<Flags: Listening>(&self, inputs: &mut Inputs) -> Result<Plan> {
        match &self.file {
            Some(path) => inputs.load(&[path], || file::read(path, &layers::command::<Flags>(), &self.typed)),
            None => Ok(vec![vec![RouteLayer {
                settings: self.typed.clone(),
                matches_alpn: false,
                place: String::new(),
            }]]),
        }
    }
}

fn names<Flags: Listening>(plan: &Plan) -> Result<Vec<Name>> {
    let mut names = Vec::<Name>::new();
    for routes in plan {
        let address = routes[0].parse::<Flags>()?.address();
        let earlier = names.iter().filter(|(taken, _)| *taken == address).count();
        if earlier > 0 && address.port() != 0 {
            return Err(Failure::new(format_args!("two listeners are on {address}"))
                .at(&routes[0].place)
                .hint("give each its own `listen`, or make them routes of one"));
        }
        names.push((address, earlier));
    }
    Ok(names)
}

fn build<Flags: Listening>(plan: &Plan, inputs: &mut Inputs) -> Result<(RunFlags, Vec<(Name, Built)>)> {
    let (mut running, mut listeners) = (None, Vec::<(Name, Built)>::new());
    for ((address, earlier), routes) in names::<Flags>(plan)?.into_iter().zip(plan) {
        let parse = |route: &RouteLayer| {
            Ok(RouteFlags {
                flags: route.parse::<Flags>()?,
                matches_alpn: route.matches_alpn,
                place: route.place.clone(),
            })
        };
        let routes = routes.iter().map(parse).collect::<Result<Vec<_>>>()?;
        running.get_or_insert_with(|| routes[0].flags.running().clone());
        listeners.push(((address, earlier), Flags::build(&routes, &format!("{address} {earlier}"), inputs)?));
    }
    Ok((running.ok_or_else(|| Failure::new("there is no listener"))?, listeners))
}

/// Serves until SIGINT or SIGTERM.
pub fn run<Flags: Listening>(matches: &ArgMatches) -> Result {
    let source = Source {
        typed: Layer::typed(&layers::command::<Flags>(), matches),
        file: matches.get_one("config").cloned(),
    };
    let mut inputs = Inputs::default();
    let plan = source.plan::<Flags>(&mut inputs)?;
    let (flags, built) = build::<Flags>(&plan, &mut inputs)?;
    let log_file = flags.open_log()?;
    if flags.check {
        say("The configuration is valid.");
        return Ok(());
    }

    let (workers, mut listeners, mut currents, mut greetings) =
        (flags.workers(), Vec::new(), Vec::new(), Vec::new());
    let options = flags.options()?;
    if let Some(admin) = &options.admin {
        greetings.push(format!("health and metrics are at http://{}/metrics", admin.local_addr()?));
    }
    let addresses: Vec<_> = built.iter().map(|((address, _), _)| *address).collect();
    for (name @ (address, _), Built { service, limits, greeting }) in built {
        let current = Current::new(service, limits);
        let listener = Listener::bind(address, &addresses, workers, current.clone())
            .map_err(|error| run_flags::cannot_listen("--listen", address, &error))?;
        greetings.push(format!("listening on {} {}", listener.address(), greeting(listener.address())));
        listeners.push(listener);
        currents.push((name, current));
    }
    let (mut log, metrics) = (Log::new(log_file, flags.quiet)?, Arc::new(Metrics::default()));
    if flags.admin.is_some() {
        log = log.counting(metrics.clone());
        gauges::show_expiries(&inputs, &metrics);
        gauges::watch_pools(&inputs, metrics.clone())?;
    }
    let running = Running::start(listeners, options, log).map_err(|error| {
        Failure::new(format_args!("cannot start {workers} workers: {error}")).hint("try fewer --workers")
    })?;
    let drain = flags.drain_timeout;
    let mut reloader = Reloader::new((source, plan, flags), inputs, currents, metrics);
    let running = running.reloading(move |is_forced| reloader.check::<Flags>(is_forced))?;
    say(greetings.join("\n"));
    running.until_signal(drain);
    Ok(())
}
