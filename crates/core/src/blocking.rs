//! Keeps long computations from holding up other tasks. A server on two cores runs all its tasks on one thread.

use std::{future::poll_fn, pin::pin};

use serde_json::{Map, Value};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::block_in_place,
};

/// Work on a smaller input takes a few milliseconds at most.
const LARGE_INPUT_BYTES: usize = 64 << 10;
/// A value of any kind is as much work as this many bytes of a text.
const BYTES_PER_VALUE: usize = 16;

/// Hands this thread's other tasks to another thread, and then does the work.
/// A command's runtime has no other thread, so there the work is done in place.
pub fn run<T>(work: impl FnOnce() -> T) -> T {
    run_if(true, work)
}

/// Does as [`run`] if the work may take long. To hand tasks over costs more than a small job does.
pub fn run_if<T>(may_take_long: bool, work: impl FnOnce() -> T) -> T {
    let mut work = Some(work);
    let mut result = None;
    run_erased(may_take_long, &mut || result = work.take().map(|work| work()));
    result.expect("the work was run once")
}

/// This is not generic, so that the binary has one copy of each piece of work and of the handover.
fn run_erased(may_take_long: bool, work: &mut dyn FnMut()) {
    let is_multi_thread = |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
    if may_take_long && Handle::try_current().is_ok_and(is_multi_thread) { block_in_place(work) } else { work() }
}

/// Does as [`run_if`] with each step of the future.
pub async fn poll_if<T>(may_take_long: bool, future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| run_if(may_take_long, || future.as_mut().poll(context))).await
}

pub fn is_large(bytes: usize) -> bool {
    bytes >= LARGE_INPUT_BYTES
}

pub fn is_large_value(value: &Value) -> bool {
    room_after_value(LARGE_INPUT_BYTES, value).is_none()
}

pub fn is_large_object(fields: &Map<String, Value>) -> bool {
    room_after_object(LARGE_INPUT_BYTES, fields).is_none()
}

/// Looks at no more of the value than fits the room.
fn room_after_value(room: usize, value: &Value) -> Option<usize> {
    let room = room.checked_sub(BYTES_PER_VALUE)?;
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => Some(room),
        Value::String(text) => room.checked_sub(text.len()),
        Value::Array(items) => items.iter().try_fold(room, room_after_value),
        Value::Object(fields) => room_after_object(room, fields),
    }
}

fn room_after_object(room: usize, fields: &Map<String, Value>) -> Option<usize> {
    fields.iter().try_fold(room, |room, (name, value)| room_after_value(room.checked_sub(name.len())?, value))
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use serde_json::json;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn another_task_runs_while_a_long_step_holds_the_only_worker() {
        let long_step = async {
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move { sender.send("ran") });
            receiver.recv_timeout(Duration::from_secs(30))
        };
        assert_eq!(tokio::spawn(poll_if(true, long_step)).await.unwrap(), Ok("ran"));
    }

    #[tokio::test]
    async fn a_runtime_with_one_thread_does_the_work_in_place() {
        assert_eq!(run_if(true, || 42), 42);
    }

    #[test]
    fn a_value_is_large_by_its_texts_its_names_or_the_count_of_its_parts() {
        let long = "a".repeat(LARGE_INPUT_BYTES);
        let values = [json!({"a": ["b", 1]}), json!({"a": [long]}), json!({long: 1}), json!(vec![0; 10_000])];
        assert_eq!(values.each_ref().map(is_large_value), [false, true, true, true]);
    }
}
