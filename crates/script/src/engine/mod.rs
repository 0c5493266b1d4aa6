//! A script's own process, which has QuickJS, a line to the server and nothing else.
//!
//! The JavaScript around the script is in this crate's `engine/` folder, from which `npm run bundle` makes `bundle/`.

mod input;
mod numbers;
mod urls;

use std::{
    cell::RefCell,
    io::{self, Write},
    process::exit,
    thread,
};

use guichet_os::process::this_program;
use rquickjs::{Context, Ctx, Function, Object, Persistent, Runtime, Value, context::EvalOptions};

use self::input::ServerInput;
use crate::protocol::{EngineLimit, ScriptMessage};

/// This argument makes the binary a script's process.
pub const ARGUMENT: &str = "script-engine";
pub(crate) const MAX_HEAP_BYTES: usize = 256 << 20;
pub(crate) const MAX_STACK_BYTES: usize = 4 << 20;
const MAX_PROCESS_BYTES: u64 = 2 << 30;

/// This function takes what `native.d.ts` declares, and gives the `program` of `main.js`.
const PRELUDE: &str = concat!("(native) => {", include_str!("../../bundle/main.min.js"), "return bundle.program; }");
/// This function takes the same argument, and gives `URL` and `URLSearchParams`.
const URL_CLASSES: &str = concat!("(native) => {", include_str!("../../bundle/address.min.js"), "return bundle; }");

/// Runs the script that comes on standard input, and ends the process.
pub fn serve() -> ! {
    // The engine has no function that opens anything. These limits are for a fault in it.
    if this_program::confine(MAX_PROCESS_BYTES).is_ok()
        && let Ok(thread) = thread::Builder::new().stack_size(4 * MAX_STACK_BYTES).spawn(run_engine)
    {
        // The thread returns only if it fails. This process has no log, and the server reports its exit as a crash.
        let _ = thread.join();
    }
    exit(1)
}

fn run_engine() -> rquickjs::Result<()> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MAX_HEAP_BYTES);
    runtime.set_max_stack_size(MAX_STACK_BYTES);
    let context = Context::full(&runtime)?;
    let program = context.with(|ctx| load_prelude(&ctx).map(|program| Persistent::save(&ctx, program)))?;
    track_rejections(&runtime, program.clone());
    context.with(|ctx| run_event_loop(&ctx, &program.restore(&ctx)?))
}

/// Tells the prelude of each rejected promise, so that one which nothing handles fails the script.
fn track_rejections(runtime: &Runtime, program: Persistent<Object<'static>>) {
    runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, is_handled| {
        let note = program.clone().restore(&ctx).and_then(|program| program.get::<_, Function<'_>>("noteRejection"));
        if note.and_then(|note| note.call::<_, ()>((promise, reason, is_handled))).is_err() {
            exit_out_of_memory();
        }
    })));
}

/// Runs until the prelude ends the process.
fn run_event_loop<'js>(ctx: &Ctx<'js>, program: &Object<'js>) -> rquickjs::Result<()> {
    let start: Function<'js> = program.get("start")?;
    let tick: Function<'js> = program.get("tick")?;
    let fail: Function<'js> = program.get("fail")?;
    let report = |thrown: Value<'js>| {
        if fail.call::<_, ()>((thrown,)).is_err() {
            exit_out_of_memory();
        }
    };
    if start.call::<_, ()>(()).is_err() {
        report(ctx.catch());
    }
    loop {
        if let Err(error) = ctx.drain_jobs() {
            report(error.into_value(ctx).unwrap_or_else(|_| exit_out_of_memory()));
        }
        if tick.call::<_, ()>(()).is_err() {
            report(ctx.catch());
        }
    }
}

fn load_prelude<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let input = RefCell::new(ServerInput::from_stdin());
    let receive = move |timeout_ms: Option<f64>| input.borrow_mut().receive_line(timeout_ms);
    let native = Object::new(ctx.clone())?;
    native.set("send", Function::new(ctx.clone(), send_line))?;
    native.set("receive", Function::new(ctx.clone(), receive))?;
    native.set("exit", Function::new(ctx.clone(), || -> () { exit(0) }))?;
    native.set("evaluate", Function::new(ctx.clone(), evaluate))?;
    native.set("mayHoldLongNumber", Function::new(ctx.clone(), numbers::may_hold_long_number))?;
    native.set("parseUrl", Function::new(ctx.clone(), urls::parse_url))?;
    native.set("parseQuery", Function::new(ctx.clone(), urls::parse_query))?;
    native.set("urlClassesSource", URL_CLASSES)?;
    let prelude: Function<'js> = evaluate(ctx.clone(), PRELUDE.to_owned(), "guichet".to_owned())?.get()?;
    prelude.call((native,))
}

fn evaluate<'js>(ctx: Ctx<'js>, source: String, file_name: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(file_name);
    ctx.eval_with_options(source, options)
}

/// Ends the process if the server has stopped listening.
fn send_line(line: String) {
    if io::stdout().write_all((line + "\n").as_bytes()).is_err() {
        exit(1);
    }
}

/// The prelude itself fails only when the script has left it no memory.
fn exit_out_of_memory() -> ! {
    send_line(serde_json::json!(ScriptMessage::Exceeded(EngineLimit::Memory)).to_string());
    exit(0)
}
