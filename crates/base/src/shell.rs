//! Splits a command line into words and joins words into one, by the rules of either kind of system.

use crate::text::join;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shell {
    Posix,
    /// The rules by which a Windows program reads its command line. A backslash there separates folders.
    Windows,
}

impl Shell {
    /// The one that this machine's users type into.
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Posix };

    /// One word, which is quoted only where it has to be.
    pub fn quote(self, word: &str) -> String {
        let marks = if self == Self::Windows { r"_-+=/.,:@\~" } else { "_-+=/.,:@%" };
        if !word.is_empty() && word.chars().all(|character| character.is_alphanumeric() || marks.contains(character)) {
            return word.to_owned();
        }
        self.in_quotes(word)
    }

    pub fn in_quotes(self, word: &str) -> String {
        if self == Self::Posix {
            return format!("'{}'", word.replace('\'', r"'\''"));
        }
        // Backslashes are doubled only in front of a quote, and so also at the word's end.
        let doubled = |piece: &str| format!("{piece}{}", &piece[piece.trim_end_matches('\\').len()..]);
        format!("\"{}\"", join(word.split('"').map(doubled), "\\\""))
    }

    /// Returns `None` if a quote is not closed.
    pub fn split(self, line: &str) -> Option<Vec<String>> {
        match self {
            Self::Posix => shlex::split(line),
            Self::Windows => split_as_windows(line),
        }
    }

    /// One command after another. Windows' own PowerShell knows no `&&`.
    pub fn sequence(self, commands: &[&str]) -> String {
        commands.join(if self == Self::Windows { "; " } else { " && " })
    }

    /// The command that removes a variable.
    pub fn removal(self, name: &str) -> String {
        if self == Self::Windows { format!("Remove-Item env:{name}") } else { format!("unset {name}") }
    }

    /// The command that sets a variable for all later ones. On Windows it is PowerShell's.
    pub fn assignment(self, name: &str, value: &str) -> String {
        match self {
            Self::Posix => format!("export {name}={}", self.quote(value)),
            Self::Windows => {
                // PowerShell takes the typographic quotes for plain ones.
                let times = |character| 1 + usize::from("'‘’‚‛".contains(character));
                let escaped = value.chars().flat_map(|character| std::iter::repeat_n(character, times(character)));
                format!("$env:{name} = '{}'", String::from_iter(escaped))
            }
        }
    }
}

fn split_as_windows(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut is_quoted = false;
    let mut backslashes = 0;
    for character in line.chars().chain([' ']) {
        if character == '\\' {
            backslashes += 1;
            continue;
        }
        let pending = std::mem::take(&mut backslashes);
        if pending > 0 {
            let kept = if character == '"' { pending / 2 } else { pending };
            word.get_or_insert_default().extend(std::iter::repeat_n('\\', kept));
        }
        match character {
            '"' if pending % 2 == 0 => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            _ if character.is_ascii_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    (!is_quoted).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_word_survives_being_quoted_and_split() {
        let words = ["plain", "", "a b", r"C:\a b\", r#"-DT="x\" y""#, r"\\host\c$", "it's", r#"\\""#, "50%", "a&b"];
        for shell in [Shell::Posix, Shell::Windows] {
            assert_eq!(shell.split(&join(words.map(|word| shell.quote(word)), " ")).unwrap(), words);
        }
    }

    #[test]
    fn windows_keeps_the_backslashes_of_paths() {
        assert_eq!(Shell::Windows.quote(r"C:\cuda\bin\nvcc.exe"), r"C:\cuda\bin\nvcc.exe");
        assert_eq!(Shell::Windows.quote(r"C:\Program Files\"), r#""C:\Program Files\\""#);
        let words = Shell::Windows.split(r#"-I"in c"\sub  C:\a\b "T=\"a b\"""#).unwrap();
        assert_eq!(words, [r"-Iin c\sub", r"C:\a\b", r#"T="a b""#]);
        assert_eq!(Shell::Windows.split(r#""open"#), None);
        assert_eq!(Shell::Windows.assignment("A", r"C:\it's $x"), r"$env:A = 'C:\it''s $x'");
    }
}
