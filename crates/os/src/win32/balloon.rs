//! Shows a notification beside the clock. It belongs to an icon there, which belongs to a window that is never shown.

use std::{
    io,
    ptr::{null, null_mut},
    thread::sleep,
    time::Duration,
};

use windows_sys::Win32::UI::{
    Shell::{NIF_ICON, NIF_INFO, NIIF_INFO, NIM_ADD, NIM_DELETE, NOTIFYICONDATAW, Shell_NotifyIconW},
    WindowsAndMessaging::{CreateWindowExW, HWND_MESSAGE, IDI_QUESTION, LoadIconW},
};

use super::{check, wide};

/// Returns when the notification is gone. Call it on a thread of its own, since the window ends with that thread.
pub(crate) fn show(title: &str, text: &str, duration: Duration) -> io::Result<()> {
    let class = wide("STATIC");
    // SAFETY: The name of the class ends in a zero, and the other pointers may be null.
    let window = unsafe {
        CreateWindowExW(0, class.as_ptr(), null(), 0, 0, 0, 0, 0, HWND_MESSAGE, null_mut(), null_mut(), null())
    };
    if window.is_null() {
        return Err(io::Error::last_os_error());
    }
    let icon = NOTIFYICONDATAW {
        cbSize: size_of::<NOTIFYICONDATAW>() as u32,
        hWnd: window,
        uFlags: NIF_ICON | NIF_INFO,
        // SAFETY: Without a module, the name is the number of one of the system's own icons.
        hIcon: unsafe { LoadIconW(null_mut(), IDI_QUESTION) },
        szInfoTitle: cut_to_fit(title),
        szInfo: cut_to_fit(text),
        dwInfoFlags: NIIF_INFO,
        ..Default::default()
    };
    // SAFETY: The record states its size, and its texts end in a zero.
    check(unsafe { Shell_NotifyIconW(NIM_ADD, &icon) })?;
    sleep(duration);
    // SAFETY: It is the same record.
    check(unsafe { Shell_NotifyIconW(NIM_DELETE, &icon) })
}

/// Spells as much of a text as fits in UTF-16, with a zero at its end.
fn cut_to_fit<const LENGTH: usize>(text: &str) -> [u16; LENGTH] {
    let mut units = text.encode_utf16().take(LENGTH - 1);
    std::array::from_fn(|_| units.next().unwrap_or(0))
}
