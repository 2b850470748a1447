//! Permission bits and their text.

pub const READ: u32 = 4;
pub const WRITE: u32 = 2;
pub const EXECUTE: u32 = 1;
pub const STICKY: u32 = 0o1000;

/// The lowest three bits as `rwx`, `r-x` and so on.
pub fn permission_text(bits: u32) -> &'static str {
    ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"][bits as usize & 7]
}

/// The inverse of [`permission_text`].
pub(crate) fn parse_permission(text: &str) -> Option<u32> {
    (0..8).find(|bits| permission_text(*bits) == text)
}

/// Reads `022`, or the permissions that are left, as in `u=rwx,g=rx,o=`.
pub(crate) fn parse_umask(text: &str) -> Option<u32> {
    if let Ok(umask) = u32::from_str_radix(text, 8) {
        return (umask <= 0o777).then_some(umask);
    }
    let union = |letters: &str, bits_of: fn(char) -> Option<u32>| {
        letters.chars().try_fold(0, |bits, letter| Some(bits | bits_of(letter)?))
    };
    let mut allowed = 0;
    for clause in text.split(',') {
        let (who, what) = clause.split_once('=')?;
        let who = union(if who.is_empty() { "a" } else { who }, |class| match class {
            'u' => Some(0o700),
            'g' => Some(0o070),
            'o' => Some(0o007),
            'a' => Some(0o777),
            _ => None,
        })?;
        let what = union(what, |letter| "xwr".find(letter).map(|bit| 0o111 << bit))?;
        allowed = (allowed & !who) | (who & what);
    }
    Some(!allowed & 0o777)
}
