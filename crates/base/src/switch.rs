//! The words that turn a variable on or off.

/// Returns `None` for text that is no such word.
pub fn parse(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// For a setting that may hold other values too, any of which turns it on.
pub fn is_off(text: &str) -> bool {
    parse(text) == Some(false)
}
