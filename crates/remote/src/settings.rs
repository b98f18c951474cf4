//! Reads the servers' addresses, and what every request to them carries.

use base64::Engine;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::switch;
use cudagen_exec::remote::settings::{self, CACHE, EXECUTOR};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use std::path::{Path, PathBuf};
use url::Url;

const TOKEN: &str = "CUDAGEN_REMOTE_TOKEN";
const HEADERS: &str = "CUDAGEN_REMOTE_HEADERS";
const PLATFORM: &str = "CUDAGEN_REMOTE_PLATFORM";
/// A store's error may quote these.
const SECRETS_OF_STORES: &[&str] =
    &["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN", "GOOGLE_BEARER_TOKEN", "GOOGLE_SERVICE_ACCOUNT_KEY"];
const LONGEST_MESSAGE: usize = 400;

const CACHE_FORMS: &str = "write it as s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, http(s)://HOST/PATH, grpc(s)://HOST:PORT, or a folder's absolute path";
const EXECUTOR_FORMS: &str = "write it as grpcs://HOST:PORT, or as grpc://HOST:PORT for a server without TLS";

pub struct Settings {
    pub cache: Option<Store>,
    pub executor: Option<Service>,
    /// What the build reads of the settings too.
    pub of_build: settings::Settings,
    pub instance: String,
    /// The properties that a worker must have, sorted.
    pub platform: Vec<Property>,
    secrets: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Property {
    pub name: String,
    pub value: String,
}

pub enum Store {
    Folder(PathBuf),
    Bucket(Bucket),
    Http(Service),
    Grpc(Service),
}

pub struct Bucket {
    pub url: Url,
    /// The store's own variables, in lower case as its client names them, and without stray white space.
    pub options: Vec<Property>,
}

pub struct Service {
    /// It has no login. For gRPC, its scheme is `http` or `https`.
    pub url: Url,
    pub headers: HeaderMap,
}

fn wrong(summary: String, fix: &str) -> Error {
    Error::new(ErrorKind::Config, summary).fix(fix)
}

impl Settings {
    pub fn read(env: &Environment) -> Result<Self> {
        let no_address = || wrong(format!("neither {CACHE} nor {EXECUTOR} is set"), CACHE_FORMS);
        let of_build = settings::Settings::read(env)?.ok_or_else(no_address)?;
        let mut secrets = Vec::from_iter(SECRETS_OF_STORES.iter().filter_map(|name| env.unwatched(name)));
        let headers = headers(env)?;
        let address = |name| env.unwatched(name).filter(|text| !switch::is_off(text));
        let malformed = |name: &str, text: &str, why: &str, forms| {
            wrong(format!("{name} cannot be `{}`, because {why}", settings::shown(text)), forms)
        };
        let mut cache = address(CACHE)
            .map(|text| store(text.trim(), &headers).map_err(|why| malformed(CACHE, &text, &why, CACHE_FORMS)))
            .transpose()?;
        if let Some(Store::Bucket(bucket)) = &mut cache {
            bucket.options = options_of_store(env, if bucket.url.scheme() == "s3" { "AWS_" } else { "GOOGLE_" })?;
        }
        let executor = address(EXECUTOR)
            .map(|text| match store(text.trim(), &headers) {
                Ok(Store::Grpc(service)) => Ok(service),
                Ok(_) => Err(malformed(EXECUTOR, &text, "an executor speaks gRPC", EXECUTOR_FORMS)),
                Err(why) => Err(malformed(EXECUTOR, &text, &why, EXECUTOR_FORMS)),
            })
            .transpose()?;
        let of_cache = cache.iter().filter_map(|store| match store {
            Store::Http(service) | Store::Grpc(service) => Some(service),
            Store::Folder(_) | Store::Bucket(_) => None,
        });
        for value in of_cache.chain(&executor).flat_map(|service| service.headers.values()) {
            // The word before a credential, such as `Bearer`, may be missing where a server quotes it.
            secrets.extend(String::from_utf8_lossy(value.as_bytes()).rsplit(' ').next().map(str::to_owned));
        }
        let passwords = [CACHE, EXECUTOR].into_iter().filter_map(|name| login(&Url::parse(&address(name)?).ok()?));
        secrets.extend(passwords.filter_map(|login| Some(login.split_once(':')?.1.to_owned())));
        let mut platform = properties(env, PLATFORM)?;
        platform.sort();
        let instance = env.unwatched("CUDAGEN_REMOTE_INSTANCE").unwrap_or_default().trim().to_owned();
        Ok(Self { cache, executor, of_build, instance, platform, secrets })
    }

    /// A server's words as one line that holds no secret.
    pub fn fit_to_show(&self, text: &str) -> String {
        let text = cudagen_base::secrets::masked(&self.without_secrets(text));
        let words = text.split(|character: char| character.is_control() || character.is_whitespace());
        Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ").chars().take(LONGEST_MESSAGE).collect()
    }

    /// Values of a few characters, as a header's `1`, are no secrets, and would blot out parts of words.
    fn without_secrets(&self, text: &str) -> String {
        let secrets = self.secrets.iter().map(|secret| secret.trim()).filter(|secret| secret.len() > 3);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// The store's client would panic at an endpoint that is no URL, or at a key that fits no header.
fn options_of_store(env: &Environment, prefix: &str) -> Result<Vec<Property>> {
    let option = |(name, value): (String, String)| {
        let value = value.trim().to_owned();
        let is_url = || Url::parse(&value).is_ok_and(|url| url.scheme().starts_with("http") && !value.contains(' '));
        if ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "GOOGLE_BASE_URL"].contains(&&*name) && !is_url()
        {
            return Err(wrong(
                format!("{name} cannot be `{}`", settings::shown(&value)),
                "write it as https://HOST:PORT",
            ));
        }
        let is_in_header = ["_KEY_ID", "_TOKEN", "_REGION"].iter().any(|ending| name.ends_with(ending));
        if is_in_header && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(unfit(&name));
        }
        Ok(Property { name: name.to_ascii_lowercase(), value })
    };
    env.starting_with(prefix).into_iter().map(option).collect()
}

fn unfit(name: &str) -> Error {
    wrong(format!("{name} has a character that no header may have"), "look for a line break or a stray space in it")
}

/// Reads `NAME=VALUE` or `NAME: VALUE` from each line, or from between commas where there is one line.
fn properties(env: &Environment, variable: &str) -> Result<Vec<Property>> {
    let text = env.unwatched(variable).unwrap_or_default();
    let text = text.trim();
    let entries = text.split(if text.contains('\n') { '\n' } else { ',' }).filter(|entry| !entry.trim().is_empty());
    let property = |(index, entry): (usize, &str)| {
        let at = entry.find(": ").into_iter().chain(entry.find('=')).min().filter(|at| !entry[..*at].trim().is_empty());
        let property = at.map(|at| Property { name: entry[..at].trim().into(), value: entry[at + 1..].trim().into() });
        // The entry is not quoted, since it may be a secret.
        property.ok_or_else(|| {
            let fix = "write it as NAME=VALUE,NAME=VALUE, or with one entry on each line";
            wrong(format!("entry {} of {variable} is not of the form NAME=VALUE", index + 1), fix)
        })
    };
    entries.enumerate().map(property).collect()
}

fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}

fn headers(env: &Environment) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if let Some(token) = env.unwatched(TOKEN) {
        let token = token.trim();
        let value = secret_value(&format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)));
        headers.insert(AUTHORIZATION, value.ok_or_else(|| unfit(TOKEN))?);
    }
    for Property { name, value } in properties(env, HEADERS)? {
        let name = HeaderName::try_from(name).map_err(|_| unfit(HEADERS))?;
        headers.insert(name, secret_value(&value).ok_or_else(|| unfit(HEADERS))?);
    }
    Ok(headers)
}

fn login(url: &Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (login != ":").then(|| percent_encoding::percent_decode_str(&login).decode_utf8_lossy().into_owned())
}

/// An error is a clause that says what is wrong.
fn store(text: &str, headers: &HeaderMap) -> Result<Store, String> {
    if Path::new(text).is_absolute() {
        return Ok(Store::Folder(text.into()));
    }
    if text.starts_with(['"', '\'']) {
        return Err("it has quotes around it".into());
    }
    let Some((scheme, rest)) = text.split_once("://") else {
        return Err("it has no scheme, and is no absolute path".into());
    };
    let scheme = scheme.to_ascii_lowercase();
    let for_http = scheme.replace("grpc", "http");
    let hint = if rest.contains('@') { "; a password needs its special characters as %XX" } else { "" };
    let mut url = Url::parse(&format!("{for_http}://{rest}")).map_err(|error| format!("of this: {error}{hint}"))?;
    if scheme == "file" {
        return url.to_file_path().map(Store::Folder).map_err(|()| "it names no folder of this machine".into());
    }
    if url.host_str().is_none() || rest.starts_with('/') {
        return Err("it names no host or bucket".into());
    }
    // A `/` in a password would otherwise make a host of the user's name.
    if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') {
        return Err("it has a `?`, a `#` or a stray `@`; a password needs its special characters as %XX".into());
    }
    let mut headers = headers.clone();
    let login = login(&url);
    if let Some(login) = &login {
        let encoded = base64::engine::general_purpose::STANDARD.encode(login);
        headers.extend(secret_value(&format!("Basic {encoded}")).map(|value| (AUTHORIZATION, value)));
        let _ = (url.set_username(""), url.set_password(None));
    }
    match scheme.as_str() {
        "s3" | "gs" if login.is_some() || url.port().is_some() => {
            Err("a bucket's server and keys go in its own variables, such as AWS_ENDPOINT_URL".into())
        }
        "s3" | "gs" => Ok(Store::Bucket(Bucket { url, options: Vec::new() })),
        "http" | "https" => Ok(Store::Http(Service { url, headers })),
        "grpc" | "grpcs" if url.path() != "/" => Err("an instance's name goes in CUDAGEN_REMOTE_INSTANCE".into()),
        "grpc" | "grpcs" => Ok(Store::Grpc(Service { url, headers })),
        _ => Err(format!("cudagen has no client for `{scheme}`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::read(&Environment::new(variables.iter().copied(), "/".into()))
    }

    #[test]
    fn each_kind_of_address_is_read() {
        let kind = |address| match read(&[(CACHE, address)]).unwrap().cache.unwrap() {
            Store::Folder(path) => format!("folder {}", path.display()),
            Store::Bucket(Bucket { url, .. }) => format!("bucket {url}"),
            Store::Http(Service { url, headers }) => format!("http {url} {}", headers.len()),
            Store::Grpc(Service { url, headers }) => format!("grpc {url} {}", headers.len()),
        };
        for (address, expected) in [
            (" /mnt/a b\r\n", "folder /mnt/a b"),
            ("file:///mnt/a%20b", "folder /mnt/a b"),
            ("s3://team/a/b", "bucket s3://team/a/b"),
            ("GS://team", "bucket gs://team"),
            ("https://me:p%40ss@host/a", "http https://host/a 1"),
            ("grpcs://host", "grpc https://host/ 0"),
            ("grpc://[::1]:9092/", "grpc http://[::1]:9092/ 0"),
        ] {
            assert_eq!(kind(address), expected);
        }
    }

    #[test]
    fn a_malformed_setting_is_named_without_its_secret() {
        for (name, value, expected) in [
            (CACHE, "host:9092", "no scheme"),
            (CACHE, "~/cache", "no absolute path"),
            (CACHE, "redis://host", "no client for `redis`"),
            (CACHE, "s3://", "no host or bucket"),
            (CACHE, "s3://key:hunter2@team", "AWS_ENDPOINT_URL"),
            (CACHE, "https://me:hunter2@host:port", "invalid port"),
            (CACHE, "https://me:1/hunter2@host", "stray `@`"),
            (CACHE, "https://host/?key=hunter2", "`?`"),
            (EXECUTOR, "https://host", "speaks gRPC"),
            (EXECUTOR, "grpc://host/main", "CUDAGEN_REMOTE_INSTANCE"),
            (TOKEN, "hunter2\nmore", "no header may have"),
            (HEADERS, "a=1,hunter2", "entry 2"),
            (HEADERS, "hunter2 x=1", "no header may have"),
            (PLATFORM, "linux", "entry 1"),
            (CACHE, "'s3://team'", "quotes"),
            ("AWS_ENDPOINT_URL", "127.0.0.1:9000", "https://HOST"),
            ("AWS_ACCESS_KEY_ID", "hunter2\nmore", "no header may have"),
        ] {
            let error = read(&[(CACHE, "s3://team"), (name, value)]).err().unwrap().to_string();
            assert!(error.contains(name) && error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_servers_words_lose_every_secret_and_line_break() {
        let settings = read(&[
            (CACHE, "https://me:pass%2Fword@host"),
            (EXECUTOR, "grpcs://host"),
            (TOKEN, "the-token\n"),
            (HEADERS, "x-api-key: a,key==\nx-b=1"),
            ("AWS_SESSION_TOKEN", "of-aws"),
        ])
        .unwrap();
        let said = "1 Bearer the-token\ncargo::error=a,key== pass/word bWU6cGFzcy93b3Jk of-aws";
        assert_eq!(settings.fit_to_show(said), "1 Bearer *** cargo::error=*** *** *** ***");
    }
}
