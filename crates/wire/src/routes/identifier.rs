//! Tells a value in a path from a word that a programmer chose. In doubt it is a value,
//! since values can be secrets.

const MAX_SEGMENT: usize = 96;
const MAX_WORD: usize = 40;
/// From this length on, the mix of letters tells random text from words.
const TOKEN_LEN: usize = 16;

pub fn is_identifier(segment: &str) -> bool {
    let is_separator = |byte: &u8| b"-_.:~$".contains(byte);
    let bytes = segment.as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || is_separator(byte);
    if bytes.iter().all(u8::is_ascii_digit)
        || bytes.len() > MAX_SEGMENT
        || !bytes.iter().all(is_plain)
    {
        return true;
    }
    if is_version(bytes) {
        return false;
    }
    let (mut letters, mut capitals, mut vowels, mut digits, mut numbers) = (0, 0, 0, 0, 0);
    for word in bytes.split(is_separator) {
        if word.is_empty() || is_version(word) {
            continue;
        }
        let is_hex = word.len() >= 8 && word.iter().all(u8::is_ascii_hexdigit);
        let is_token = word.len() >= TOKEN_LEN && word.iter().any(u8::is_ascii_digit);
        if is_hex || is_token || word.len() > MAX_WORD || word.iter().all(u8::is_ascii_digit) {
            return true;
        }
        letters += count(word, u8::is_ascii_alphabetic);
        capitals += count(word, u8::is_ascii_uppercase);
        vowels += count(word, |byte| b"aeiouy".contains(&(byte | 0x20)));
        digits += count(word, u8::is_ascii_digit);
        let runs = word.split(u8::is_ascii_alphabetic);
        numbers += runs.filter(|run| !run.is_empty()).count();
    }
    let breaks_camel_case =
        |pair: &[u8]| matches!(pair, [b'0'..=b'9', b'a'..=b'z'] | [b'-' | b'_', _]);
    let looks_random = capitals * 3 > letters
        || vowels * 4 < letters
        || (digits > 0 && capitals > 1 && bytes.windows(2).any(breaks_camel_case))
        || count_humps(bytes) >= 4;
    digits >= 3 || numbers >= 2 || (bytes.len() >= TOKEN_LEN && looks_random)
}

fn count(word: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    word.iter().filter(|byte| test(byte)).count()
}

/// Capitals that start no word of three letters or more.
fn count_humps(bytes: &[u8]) -> usize {
    let is_hump = |three: &&[u8]| {
        three[0].is_ascii_uppercase() && !three[1..].iter().all(u8::is_ascii_lowercase)
    };
    bytes.windows(3).filter(is_hump).count()
}

/// `v2`, `v1.2` or `v1beta1`.
fn is_version(word: &[u8]) -> bool {
    let [b'v' | b'V', rest @ ..] = word else {
        return false;
    };
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let (number, stage) = rest.split_at(rest.iter().take_while(|b| is_numeric(b)).count());
    let stage_number = (stage.strip_prefix(b"alpha")).or(stage.strip_prefix(b"beta"));
    let mut parts = number.split(|&byte| byte == b'.');
    number.len() <= 8
        && parts.all(|part| (1..=2).contains(&part.len()))
        && (stage.is_empty() || matches!(stage_number, Some([] | [b'0'..=b'9'])))
}
