//! Keeps the passwords in URLs out of messages and files.

use std::ops::Range;

/// The text with `***` in place of the password of every URL in it.
pub fn masked(text: &str) -> String {
    replace_logins(text, |login| match login.split_once(':') {
        // Some hosts take a token as the user's name, with this word or nothing as the password.
        Some((_, "" | "x-oauth-basic")) | None => "***@".to_owned(),
        Some((user, _)) => format!("{user}:***@"),
    })
}

/// The URL without its login, for a file that others will read.
pub fn without_login(url: &str) -> String {
    replace_logins(url, |_| String::new())
}

/// Replaces each login that holds a secret, together with its `@`.
fn replace_logins(text: &str, replacement: impl Fn(&str) -> String) -> String {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(login) = first_secret_login(rest) {
        result += &rest[..login.start];
        result += &replacement(&rest[login.clone()]);
        rest = &rest[login.end + 1..];
    }
    result + rest
}

fn first_secret_login(text: &str) -> Option<Range<usize>> {
    text.match_indices("://").find_map(|(scheme_end, separator)| {
        let start = scheme_end + separator.len();
        let up_to_next_url = text[start..].split("://").next()?;
        let login = login_of(up_to_next_url.split(char::is_whitespace).next()?)?;
        // A name alone is no secret to SSH, but over HTTP it is often a token.
        let is_http = ["http", "https"].iter().any(|scheme| text[..scheme_end].ends_with(scheme));
        (is_http || login.contains(':')).then_some(start..start + login.len())
    })
}

/// What stands before the `@` in the part of a URL that follows its scheme.
fn login_of(address: &str) -> Option<&str> {
    let authority = address.split('/').next()?;
    if let Some((login, _)) = authority.rsplit_once('@') {
        return Some(login);
    }
    // A password with an unescaped `/` makes the URL invalid, and so is sure to be quoted in an error.
    let (_, port) = authority.split_once(':').filter(|_| !authority.starts_with('['))?;
    let (login, _) = address.rsplit_once('@')?;
    port.parse::<u16>().is_err().then_some(login)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_password_is_masked_and_nothing_else() {
        for (text, expected) in [
            ("get 'https://me:s3cret@host/a': 404", "get 'https://me:***@host/a': 404"),
            ("http://a:1@x,ssh://b:p@ss@y:22/r", "http://a:***@x,ssh://b:***@y:22/r"),
            ("https://token@host https://token:@host", "https://***@host https://***@host"),
            ("https://me:s3/cret@host/a", "https://me:***@host/a"),
        ] {
            assert_eq!(masked(text), expected);
            assert_eq!(masked(expected), expected);
        }
        for text in ["ssh://git@host/r", "https://host:8080/a@b", "http://[::1]/a@b", "https://host me@host", "é://"] {
            assert_eq!(masked(text), text);
        }
        assert_eq!(without_login("https://me:s3cret@host/{file}"), "https://host/{file}");
    }
}
