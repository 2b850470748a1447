//! The modes that `chmod` takes.

use dfs_protocol::STICKY;

/// Changes to a mode, made in order.
pub struct ModeChange(Vec<Clause>);

struct Clause {
    /// The bits that it may touch.
    scope: u32,
    operator: char,
    bits: u32,
    /// `X`: execute, for a directory or for a file that someone may execute.
    has_search: bool,
}

impl ModeChange {
    /// Reads `750`, `1777` or `u+rwX,go=r,+t`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let digits = text.strip_prefix('+').unwrap_or(text);
        if digits.starts_with(|first: char| first.is_ascii_digit()) {
            let bits = u32::from_str_radix(digits, 8).ok()?;
            let whole = Clause { scope: 0o1777, operator: '=', bits, has_search: false };
            return (matches!(digits.len(), 3 | 4) && bits <= 0o1777).then(|| Self(vec![whole]));
        }
        let mut clauses = Vec::new();
        for part in text.strip_suffix(',').unwrap_or(text).split(',') {
            parse_part(part.trim(), &mut clauses)?;
        }
        Some(Self(clauses))
    }

    pub fn applied_to(&self, status: &dfs_client::FileStatus) -> u32 {
        self.apply(
            status.mode,
            if status.is_directory || status.mode & 0o111 != 0 { 0o111 } else { 0 },
        )
    }

    /// `search` is what `X` stands for.
    fn apply(&self, mode: u32, search: u32) -> u32 {
        self.0.iter().fold(mode, |mode, clause| {
            let bits = (clause.bits | if clause.has_search { search } else { 0 }) & clause.scope;
            match clause.operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ => mode & !clause.scope | bits,
            }
        })
    }
}

/// Reads the classes and the operations that follow them, as in `ug+r-w`.
fn parse_part(part: &str, clauses: &mut Vec<Clause>) -> Option<()> {
    let (classes, operations) = part.split_at(part.find(['+', '-', '='])?);
    let mut scope = if classes.is_empty() { 0o1777 } else { 0 };
    for class in classes.chars() {
        scope |= [0o700, 0o070, 0o007 | STICKY, 0o1777]["ugoa".find(class)?];
    }
    for letter in operations.chars() {
        match letter {
            '+' | '-' | '=' => {
                clauses.push(Clause { scope, operator: letter, bits: 0, has_search: false })
            }
            'X' => clauses.last_mut()?.has_search = true,
            _ => clauses.last_mut()?.bits |= [0o444, 0o222, 0o111, STICKY]["rwxt".find(letter)?],
        }
    }
    (!operations.ends_with(['+', '-'])).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_apply_in_order() {
        let cases = [
            ("u+x,u-w", 0o544),
            ("o=", 0o640),
            ("-r", 0o200),
            ("g+w-r,+t", 0o1624),
            ("a+X", 0o644),
        ];
        for (text, expected) in cases {
            assert_eq!(ModeChange::parse(text).unwrap().apply(0o644, 0), expected, "{text}");
        }
    }

    #[test]
    fn bad_modes_are_refused() {
        for text in ["", "75", "888", "2755", "07555", "u", "u+", "u+s", "z+r", "u+r,,g+r", "é+r"]
        {
            assert!(ModeChange::parse(text).is_none(), "{text}");
        }
    }
}
