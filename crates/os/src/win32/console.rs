//! The keys that wait in the console's input.

use std::{io, os::windows::io::AsRawHandle};

use windows_sys::Win32::System::Console::{FlushConsoleInputBuffer, INPUT_RECORD, KEY_EVENT, PeekConsoleInputW};

/// Whether a character waits. The input also holds other events, such as the release of the last key.
pub(crate) fn has_typed_character() -> bool {
    let mut events = [INPUT_RECORD::default(); 32];
    let mut count = 0;
    // SAFETY: The call checks the handle, and the buffer has room for as many events as are asked for.
    unsafe { PeekConsoleInputW(io::stdin().as_raw_handle(), events.as_mut_ptr(), events.len() as u32, &mut count) };
    events[..count as usize].iter().filter(|event| u32::from(event.EventType) == KEY_EVENT).any(|event| {
        // SAFETY: The type says that this is a key's event, and the wide call fills in its wide character.
        unsafe { event.Event.KeyEvent.bKeyDown != 0 && event.Event.KeyEvent.uChar.UnicodeChar != 0 }
    })
}

/// Does nothing if the input is no console.
pub(crate) fn discard_input() {
    // SAFETY: The call checks the handle, and takes no pointer.
    unsafe { FlushConsoleInputBuffer(io::stdin().as_raw_handle()) };
}
