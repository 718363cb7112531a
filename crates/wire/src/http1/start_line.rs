use crate::framer::decimal;
use crate::http::{known_method, path_of};

const MAX_METHOD: usize = 24;

pub struct RequestLine<'a> {
    /// None for a method outside the known set, such as WebDAV's.
    pub method: Option<&'static str>,
    pub path: &'a str,
}

pub fn request_line(line: &[u8]) -> Option<RequestLine<'_>> {
    let [line @ .., b'0' | b'1'] = line else {
        return None;
    };
    let line = line.strip_suffix(b" HTTP/1.")?;
    let (name, target) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
    let method = known_method(name);
    (method.is_some() || is_method(name)).then(|| RequestLine {
        method,
        path: path_of(target.trim_ascii()),
    })
}

/// Whether an unfinished line can still become a request line.
pub fn may_become_request(partial: &[u8]) -> bool {
    let name = partial.split(|&byte| byte == b' ').next().unwrap_or(&[]);
    matches!(partial, b"" | b"\r") || is_method(name)
}

/// Whether bytes of an unknown protocol start as only an HTTP/1 request does.
pub fn starts_like_request(bytes: &[u8]) -> bool {
    let mut words = bytes.splitn(2, |&byte| byte == b' ');
    let (Some(method), Some(target)) = (words.next().and_then(known_method), words.next()) else {
        return false;
    };
    method == "CONNECT" && request_line_in(bytes)
        || target.starts_with(b"/")
        || target.starts_with(b"http://")
}

fn request_line_in(bytes: &[u8]) -> bool {
    let line = bytes.split(|&byte| byte == b'\r').next();
    line.and_then(request_line).is_some()
}

fn is_method(name: &[u8]) -> bool {
    let is_allowed = |&byte: &u8| byte.is_ascii_alphabetic() || byte == b'-' || byte == b'_';
    (1..=MAX_METHOD).contains(&name.len()) && name.iter().all(is_allowed)
}

pub fn status_line(line: &[u8]) -> Option<u16> {
    let [b'0' | b'1', b' ', rest @ ..] = line.strip_prefix(b"HTTP/1.")? else {
        return None;
    };
    let (digits, reason) = rest.split_at_checked(3)?;
    let status = decimal(digits)? as u16;
    (status >= 100 && matches!(reason, [] | [b' ', ..])).then_some(status)
}

pub fn may_become_status(partial: &[u8]) -> bool {
    partial == b"\r" || partial.iter().zip(b"HTTP/1.").all(|(a, b)| a == b)
}
