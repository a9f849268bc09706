//! Lets a run go on past a panic. With `FINDINGS` set to a folder, the shortest input for each distinct panic is kept
//! there beside its message. Without it, the first panic ends the run, as cargo-fuzz expects.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, panic};

thread_local! {
    /// The name and the message of the last panic.
    static LAST: RefCell<(String, String)> = RefCell::default();
}

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = env::var_os("FINDINGS")?;
    panic::set_hook(Box::new(|info| {
        // One assertion can fail for many reasons, so the start of the message is part of the name.
        let message = info.to_string();
        let (place, reason) = message.split_once('\n').unwrap_or((&message, ""));
        let place = place.rsplit("src/").next().unwrap_or(place).replace(['/', ':'], "-");
        let reason = reason.lines().next().unwrap_or_default().chars().filter(char::is_ascii_alphabetic).take(100);
        LAST.set((place + &reason.collect::<String>(), message));
    }));
    Some(folder.into())
});

/// Runs one check on one input.
pub fn run(check: fn(&[u8]), data: &[u8]) {
    let Some(folder) = &*FOLDER else { return check(data) };
    if panic::catch_unwind(|| check(data)).is_err() {
        let (name, message) = LAST.take();
        let input = folder.join(&name);
        if !input.metadata().is_ok_and(|kept| kept.len() <= data.len() as u64) {
            let saved = fs::write(input, data).and_then(|()| fs::write(folder.join(name + ".txt"), message));
            saved.expect("FINDINGS must be a folder that can be written");
        }
    }
}
