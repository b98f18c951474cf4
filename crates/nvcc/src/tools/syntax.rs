//! Reads the words of a command that `nvcc --dryrun` lists, on Linux and on Windows.

use super::script::FOLDER;
use crate::diagnostics::is_echo;
use cudagen_base::shell::Shell;
use std::collections::BTreeMap;

const LEFT_TO_A_SHELL: &str = "a flag has a character that nvcc leaves to a shell";
/// Those of the variables from Visual Studio's batch file that the compiler reads.
const OF_MSVC: &[&str] = &["INCLUDE", "EXTERNAL_INCLUDE", "LIB", "LIBPATH", "PATH"];

/// A command's words. In whichever way the tool is told its output, that follows `-o` here.
pub(super) fn words(text: &str, variables: &BTreeMap<String, String>, shell: Shell) -> Result<Vec<String>, String> {
    // With `--threads`, each command's messages go to files.
    let text = text
        .rsplit_once(" > ")
        .filter(|(_, files)| files.trim_end().ends_with("_stderr"))
        .map_or(text, |(command, _)| command);
    let (variable, text) = match shell {
        Shell::Posix => ("\"$CICC_PATH/", text),
        // cmd takes one pair of quotes away.
        Shell::Windows => (
            "\"%CICC_PATH%\\",
            text.trim_end().strip_suffix('"').filter(|_| text.starts_with("\"\"")).map_or(text, |rest| &rest[1..]),
        ),
    };
    let (folder, text) = match text.strip_prefix(variable) {
        Some(rest) => {
            (variables.get("CICC_PATH").map_or(String::new(), |path| format!("{path}/")), format!("\"{rest}"))
        }
        None => (String::new(), text.to_owned()),
    };
    let is_plain = if shell == Shell::Posix { !needs_a_shell(&text) } else { !needs_cmd(&text) };
    let mut words = shell.split(&text).filter(|words| is_plain && !words.is_empty()).ok_or(LEFT_TO_A_SHELL)?;
    words[0].insert_str(0, &folder);
    Ok(if shell == Shell::Windows { words.into_iter().flat_map(as_on_linux).collect() } else { words })
}

fn as_on_linux(word: String) -> Vec<String> {
    if let Some(output) = word.strip_prefix("-Fo").filter(|output| output.starts_with(FOLDER)) {
        vec!["-o".into(), output.into()]
    } else if let Some((_, name)) = word.rsplit_once(&format!("\\{FOLDER}\\")) {
        vec![format!("{FOLDER}/{name}")]
    } else {
        vec![if word == ">" { "-o".into() } else { word }]
    }
}

/// nvcc.exe's list without the names that it echoes, and without what Visual Studio's batch file printed.
///
/// After that file, nvcc lists every variable of the environment. Those may be secrets, and must not reach the cache.
pub(super) fn without_preamble(printed: &str) -> String {
    let lines = Vec::from_iter(printed.lines());
    let is_nvccs = |line: &&str| line.starts_with("#$ _NVVM_BRANCH_=") || line.starts_with("#$ _SPACE_=");
    let (preamble, own) = lines.split_at(lines.iter().rposition(is_nvccs).unwrap_or(0));
    let kept = |line: &&str| match line.strip_prefix("#$ ").and_then(|rest| rest.split_once('=')) {
        Some((name, value)) => {
            let name = name.to_uppercase();
            OF_MSVC.contains(&name.as_str()).then(|| format!("#$ {name}={value}\n"))
        }
        None => line.starts_with("nvcc ").then(|| format!("{line}\n")),
    };
    let own = own.iter().filter(|line| line.starts_with("#$ ") || !is_echo(line)).map(|line| format!("{line}\n"));
    preamble.iter().filter_map(kept).chain(own).collect()
}

/// Whether cmd would do more with a command than start it and send its output to a file.
fn needs_cmd(command: &str) -> bool {
    command.contains('%') || command.split('"').step_by(2).any(|unquoted| unquoted.contains(['&', '|', '<', '^']))
}

/// Whether a shell would do more with a command than split it into words.
fn needs_a_shell(command: &str) -> bool {
    let mut quote = None;
    let mut characters = command.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '*' | '?' | '[' | '{' | '~' | '#') => {
                return true;
            }
            (None, '"' | '\'') => quote = Some(character),
            _ => {}
        }
    }
    false
}
