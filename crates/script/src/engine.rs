//! A script's own process: QuickJS, with a line to the server and nothing else.

use std::{
    cell::RefCell,
    io::{self, BufRead, BufReader, Write},
    process::exit,
    rc::Rc,
    time::{Duration, Instant},
};

use guichet_os::{process::this_program, terminal::wait_for_input};
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value, context::EvalOptions};
use url::{Url, form_urlencoded, quirks};

use crate::wire::{Limit, Said};

/// The argument that makes the binary such a process.
pub const ARGUMENT: &str = "script-engine";
pub(crate) const MEMORY: usize = 256 << 20;
pub(crate) const STACK: usize = 4 << 20;
const MAX_PROCESS_BYTES: u64 = 2 << 30;

/// The JavaScript around the script, as a function of what this file provides.
const PRELUDE: &str = concat!("(native) => {", include_str!("../bundle/main.min.js"), "return bundle.program; }");
/// A function of the same kind, which gives `URL` and `URLSearchParams`.
const ADDRESS_CLASSES: &str = concat!("(native) => {", include_str!("../bundle/address.min.js"), "return bundle; }");

/// Runs the script that comes on standard input, and ends the process.
pub fn serve() -> ! {
    // The engine has no function that opens anything. These limits are for a fault in it.
    if this_program::confine(MAX_PROCESS_BYTES).is_ok() {
        let _ = std::thread::Builder::new().stack_size(4 * STACK).spawn(run).map(|thread| thread.join());
    }
    exit(1)
}

fn send(line: String) {
    if io::stdout().write_all((line + "\n").as_bytes()).is_err() {
        exit(1);
    }
}

fn run() -> rquickjs::Result<()> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY);
    runtime.set_max_stack_size(STACK);
    let context = Context::full(&runtime)?;
    let program = context.with(|ctx| start(&ctx).map(|program| rquickjs::Persistent::save(&ctx, program)))?;
    let tracked = program.clone();
    runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, is_handled| {
        let noted = tracked.clone().restore(&ctx).and_then(|program| program.get::<_, Function<'_>>("noteRejection"));
        noted.and_then(|note| note.call((promise, reason, is_handled))).unwrap_or_else(|_| out_of_memory());
    })));
    context.with(|ctx| {
        let program = program.restore(&ctx)?;
        let [begin, turn, fail] = ["begin", "turn", "fail"].map(|name| program.get::<_, Function<'_>>(name));
        let turn = turn?;
        let fail = fail?;
        let thrown = || fail.call((ctx.catch(),)).unwrap_or_else(|_| out_of_memory());
        begin?.call(()).unwrap_or_else(|_| thrown());
        loop {
            if let Err(error) = ctx.drain_jobs() {
                fail.call((error.into_value(&ctx),)).unwrap_or_else(|_| out_of_memory())
            }
            turn.call(()).unwrap_or_else(|_| thrown());
        }
    })
}

/// Our own part of the program fails only when it is left no memory.
fn out_of_memory() {
    send(serde_json::json!(Said::Passed(Limit::Memory)).to_string());
    exit(0)
}

fn evaluate<'js>(ctx: Ctx<'js>, source: String, name: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name));
    ctx.eval_with_options(source, options)
}

/// The store answers in less time than a core takes to sleep and wake, so this first stays awake for a moment.
fn input_comes_soon(time_limit: Option<Duration>) -> bool {
    const AWAKE_FOR: Duration = Duration::from_micros(500);
    let began = Instant::now();
    let limit = time_limit.unwrap_or(AWAKE_FOR).min(AWAKE_FOR);
    while began.elapsed() < limit {
        if wait_for_input(Duration::ZERO) {
            return true;
        }
        std::thread::yield_now();
    }
    false
}

fn start<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let input = Rc::new(RefCell::new(BufReader::with_capacity(1 << 16, io::stdin())));
    let receive = move |milliseconds: Option<f64>| {
        let mut input = input.borrow_mut();
        let mut line = String::new();
        let time_limit = milliseconds.and_then(|it| Duration::try_from_secs_f64(it.max(0.0) / 1000.0).ok());
        if input.buffer().is_empty()
            && !input_comes_soon(time_limit)
            && time_limit.is_some_and(|time_limit| !wait_for_input(time_limit))
        {
            return None;
        }
        if input.read_line(&mut line).is_ok_and(|length| length > 0) { Some(line) } else { exit(1) }
    };
    let host = Object::new(ctx.clone())?;
    host.set("send", Function::new(ctx.clone(), send))?;
    host.set("receive", Function::new(ctx.clone(), receive))?;
    host.set("exit", Function::new(ctx.clone(), || -> () { exit(0) }))?;
    host.set("evaluate", Function::new(ctx.clone(), evaluate))?;
    host.set("mayHoldLongNumber", Function::new(ctx.clone(), may_hold_long_number))?;
    host.set("readUrl", Function::new(ctx.clone(), read_url))?;
    host.set("readQuery", Function::new(ctx.clone(), read_query))?;
    host.set("addressSource", ADDRESS_CLASSES)?;
    evaluate(ctx.clone(), PRELUDE.to_owned(), "guichet".to_owned())?.get::<Function<'js>>()?.call((host,))
}

/// Most JSON has no number that a float would change, and is spared a look at each of its values.
fn may_hold_long_number(json: String) -> bool {
    let is_long = |token: &str| match token.split_once(['e', 'E']) {
        Some((digits, exponent)) => digits.len() >= 16 || exponent.trim_start_matches(['+', '-']).len() >= 3,
        None if token.len() < 16 => false,
        None => !token.contains('.') || token.parse::<f64>().is_ok_and(|float| float.to_string() != token),
    };
    let tokens = json.as_bytes().split(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
    let numbers = tokens.filter(|token| matches!(token, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]));
    numbers.flat_map(str::from_utf8).any(is_long)
}

/// The parts of an address as JSON, after `part` has been set to `value`.
fn read_url(given: String, base: Option<String>, part: String, value: String) -> Option<String> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    let mut url = Url::options().base_url(base.as_ref()).parse(&given).ok()?;
    match part.as_str() {
        "href" => url = value.parse().ok()?,
        "protocol" => quirks::set_protocol(&mut url, &value).unwrap_or_default(),
        "username" => quirks::set_username(&mut url, &value).unwrap_or_default(),
        "password" => quirks::set_password(&mut url, &value).unwrap_or_default(),
        "host" => quirks::set_host(&mut url, &value).unwrap_or_default(),
        "hostname" => quirks::set_hostname(&mut url, &value).unwrap_or_default(),
        "port" => quirks::set_port(&mut url, &value).unwrap_or_default(),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => {}
    }
    let parts = serde_json::json!({
        "href": url.as_str(), "origin": quirks::origin(&url), "protocol": quirks::protocol(&url),
        "username": url.username(), "password": quirks::password(&url), "host": quirks::host(&url),
        "hostname": quirks::hostname(&url), "port": quirks::port(&url), "pathname": quirks::pathname(&url),
        "search": quirks::search(&url), "hash": quirks::hash(&url),
    });
    Some(parts.to_string())
}

fn read_query(query: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(query.as_bytes()).map(|(name, value)| vec![name.into(), value.into()]).collect()
}
