//! Hides what a public bug report must not tell: assignment ids, the names of users and computers,
//! the home folder, and anything from an `--on-event` command.
//!
//! Names are learnt wherever they stand with a label, and are then hidden everywhere. Ids, final
//! residues, URLs and mail addresses are recognised by their form.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

pub(super) const USER: &str = "<user>";
pub(super) const COMPUTER: &str = "<computer>";
pub(super) const HOME: &str = "~";
pub(super) const HIDDEN: &str = "<hidden>";

/// The keys that label a secret in JSON, in `mersennary.toml`, in `config.txt` and in AutoPrimeNet's
/// `prime.ini`, in lower case.
const KEYS: [(&str, &str); 9] = [
    ("user", USER),
    ("username", USER),
    ("user_name", USER),
    ("computer", COMPUTER),
    ("computerid", COMPUTER),
    ("cpu", COMPUTER),
    ("host", COMPUTER),
    ("uuid", HIDDEN),
    ("unique_id", HIDDEN),
];
/// The names of accounts that many machines have, which tell nothing about a person.
const COMMON_NAMES: [&str; 2] = ["root", "mersennary"];
/// A shorter secret is hidden only as a whole word, since it would be found inside many others.
const SHORTEST_INSIDE_WORDS: usize = 6;
const SHORTEST_COMMAND_WORD: usize = 4;
/// A res64 has 16 hex digits, and an assignment id 32.
const SHORTEST_ID: usize = 16;
/// Each x is a hex digit.
const UUID: &str = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

pub(super) struct Secrets {
    /// Each secret in lower case with its replacement, the longest first.
    known: BTreeSet<(Reverse<usize>, String, &'static str)>,
    public_words: HashSet<String>,
}

impl Secrets {
    /// The words of `public_text` do not count as secrets of a command. Otherwise a command such as
    /// `mail -s "worker failed"` would blank those words throughout the log.
    pub(super) fn new(public_text: &str) -> Self {
        Self { known: BTreeSet::new(), public_words: words(public_text).map(lower).collect() }
    }

    /// Hides `secret` from now on, also as JSON and `{:?}` would escape it.
    pub(super) fn add(&mut self, secret: &str, replacement: &'static str) {
        let secret = secret.trim();
        if secret.chars().count() < 2 || COMMON_NAMES.contains(&secret) {
            return;
        }
        for quoted in
            [format!("\"{secret}\""), Value::from(secret).to_string(), format!("{secret:?}")]
        {
            let form = lower(&quoted[1..quoted.len() - 1]);
            self.known.insert((Reverse(form.len()), form, replacement));
        }
        // "rig1.example.org" also goes by "rig1", and "Ann Lee" by "Ann".
        if let (USER | COMPUTER, Some((first, _))) = (replacement, secret.split_once(['.', ' ']))
            && first.chars().any(char::is_alphabetic)
        {
            self.add(first, replacement);
        }
    }

    pub(super) fn add_command(&mut self, command: &str) {
        // A password such as "a1-b2-c3" is a secret as a whole, though each of its words is short.
        let pieces = command.split(is_delimiter).chain(words(command));
        for word in pieces.filter(|word| word.len() >= SHORTEST_COMMAND_WORD) {
            if words(word).any(|part| !part.is_empty() && !self.public_words.contains(&lower(part)))
            {
                self.add(word, HIDDEN);
            }
        }
    }

    /// Learns from a configuration file. It is read line by line, so that a file with a mistake in
    /// it, or an old setting that is now a comment, counts too.
    pub(super) fn learn_from_settings(&mut self, text: &str) {
        let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
        for line in text.lines().map(|line| line.trim_start_matches(['#', ';', ' '])) {
            let (key, value) = line.split_once('=').unwrap_or_default();
            match &*lower(&unquoted(key)) {
                "on-event" | "on_event" => self.add_command(value),
                key => self.add_labelled(key, &unquoted(value.split(" #").next().unwrap_or(value))),
            }
            let options = Vec::from_iter(line.split_whitespace());
            for pair in options.windows(2).filter(|pair| pair[0].starts_with('-')) {
                self.add_labelled(&lower(pair[0].trim_start_matches('-')), &unquoted(pair[1]));
            }
        }
    }

    /// Learns from a log, a results file or a report: fields of JSON, the computer in "process 7 on
    /// rig1", and the user in a home folder's path.
    pub(super) fn learn_from_text(&mut self, text: &str) {
        let after = |label: String| {
            let starts = Vec::from_iter(text.match_indices(&label).map(|(at, _)| at + label.len()));
            starts.into_iter().map(|start| &text[start..])
        };
        let mut found = HashSet::new();
        for (key, replacement) in KEYS {
            for rest in after(format!("\"{key}\":")) {
                let value = serde_json::Deserializer::from_str(rest).into_iter::<String>().next();
                found.extend(value.and_then(Result::ok).map(|value| (value, replacement)));
            }
        }
        for rest in after("process ".into()) {
            let numbered = rest.split_once(' ').filter(|(id, _)| id.parse::<u32>().is_ok());
            let host =
                numbered.and_then(|(_, rest)| rest.strip_prefix("on ")?.split(is_delimiter).next());
            found.extend(host.map(|host| (host.trim_end_matches('.').to_owned(), COMPUTER)));
        }
        for rest in ["/home/", "/Users/", "\\Users\\"].into_iter().flat_map(|s| after(s.into())) {
            let ends_name = |c: char| c != ' ' && is_delimiter(c) || c == '/' || c == ':';
            let name = rest.trim_start_matches('\\').split(ends_name).next();
            found.extend(name.map(|name| (name.to_owned(), USER)));
        }
        found.iter().for_each(|(secret, replacement)| self.add(secret, replacement));
    }

    /// Hides the secrets in every string of `value`.
    pub(super) fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in(field)),
            _ => {}
        }
    }

    pub(super) fn hide(&self, text: &str) -> String {
        // `lower` keeps every character's length, so both texts share their offsets.
        let (lowered, mut shown, mut at) = (lower(text), String::new(), 0);
        while let Some(character) = text[at..].chars().next() {
            let (before, rest) = lowered.split_at(at);
            let (length, replacement) = (by_form(before, rest).map(|length| (length, HIDDEN)))
                .or_else(|| self.known_at(before, rest))
                .unwrap_or((character.len_utf8(), &text[at..at + character.len_utf8()]));
            shown += replacement;
            at += length;
        }
        shown
    }

    fn add_labelled(&mut self, key: &str, value: &str) {
        if let Some((_, replacement)) = KEYS.iter().find(|(known, _)| *known == key) {
            self.add(value, replacement);
        }
    }

    /// The length and the replacement of the longest known secret at the start of `rest`.
    fn known_at(&self, before: &str, rest: &str) -> Option<(usize, &'static str)> {
        self.known.iter().find_map(|(_, secret, replacement)| {
            let after = rest.strip_prefix(secret)?;
            let is_whole = !before.ends_with(char::is_alphanumeric)
                && !after.starts_with(char::is_alphanumeric);
            let may_be_inside = secret.len() >= SHORTEST_INSIDE_WORDS && *replacement != HOME;
            (is_whole || may_be_inside).then_some((secret.len(), *replacement))
        })
    }
}

/// The length of the URL, mail address, assignment id, UUID or final residue at the start of `rest`.
fn by_form(before: &str, rest: &str) -> Option<usize> {
    // The error about a mistyped id quotes it, in whatever form it was typed.
    if before.ends_with("assignment id \"") {
        return rest.find("\" is not").or(Some(rest.len())).filter(|&length| length > 0);
    }
    if before.is_empty() || before.ends_with(is_delimiter) {
        let item = rest.split(is_delimiter).next()?;
        if item.contains("://") || item.trim_matches('@').contains('@') {
            return Some(item.len());
        }
    }
    if before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let form = rest.bytes().map(|byte| if byte.is_ascii_hexdigit() { b'x' } else { byte });
    if form.take(UUID.len()).eq(UUID.bytes()) {
        return Some(UUID.len());
    }
    let word = rest.split(|c: char| !c.is_alphanumeric()).next()?;
    // A work line may be logged because its id has a typo, and may be cut short with an ellipsis.
    let is_mostly_hex = 4 * word.bytes().filter(u8::is_ascii_hexdigit).count() >= 3 * word.len();
    let is_cut_short = !word.is_empty() && rest[word.len()..].starts_with('…');
    // An interim residue is no secret, and shows where two runs part.
    let is_interim = word.len() == SHORTEST_ID && before.ends_with("res64 ");
    (is_mostly_hex && (word.len() >= SHORTEST_ID || is_cut_short) && !is_interim)
        .then_some(word.len())
}

fn is_delimiter(character: char) -> bool {
    character.is_whitespace() || "\"'(),<>\\".contains(character)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

/// `text` in lower case, except for the few letters whose lower case has another length in UTF-8.
fn lower(text: &str) -> String {
    let lower = |c: char| c.to_lowercase().next().filter(|low| low.len_utf8() == c.len_utf8());
    text.chars().map(|c| lower(c).unwrap_or(c)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_addresses_are_hidden_by_their_form() {
        let hide = |text: &str| Secrets::new("").hide(text);
        for id in ["0123456789ABCDEF0123456789abcdef", "0123456789ABCDEFO123456789ABCDE", "01AB…"]
        {
            let tail = if id.ends_with('…') { "…" } else { "" };
            assert_eq!(hide(&format!("PRP={id},1,2,1277")), format!("PRP=<hidden>{tail},1,2,1277"));
        }
        for id in ["0123456789AB CDEF0123456789ABCDEF", "0123-4567-89AB", r#"\"0123\" 4567"#] {
            let message = |id: &str| format!("the assignment id {id:?} is not 32 hex digits");
            assert_eq!(hide(&message(id)), message(HIDDEN));
        }
        assert_eq!(hide("GPU-0a1b2c3d-4e5f-6a7b-8c9d-0e1f2a3b4c5d,1"), "GPU-<hidden>,1");
        let addresses = r#"see "https://a.b/c?d=e" (ann@b.org) {"res64":"00000000000000ab"}"#;
        assert_eq!(hide(addresses), r#"see "<hidden>" (<hidden>) {"res64":"<hidden>"}"#);
        let plain = "M136279841: checked to 900000 with res64 0000000000000abc at 0000:3b:00.0";
        assert_eq!(hide(plain), plain);
    }

    #[test]
    fn a_name_that_was_seen_once_is_hidden_in_every_spelling() {
        let mut secrets = Secrets::new("");
        secrets.learn_from_text(
            r#"{"user":"Zoë \"Z\"", "host": "rig7.example.org"} C:\\Users\\Bo\\x"#,
        );
        secrets.learn_from_text("has a daemon already: process 7 on attic.");
        secrets.learn_from_settings("# user = 'user'\n-d 1 -CPU cellar\nComputerID = shed");
        assert_eq!(
            secrets.hide(r#"ZOË "Z", Zoë \"Z\", rig7, Bo, Both, user, mycellars, shed, attic"#),
            "<user>, <user>, <computer>, <user>, Both, <user>, my<computer>s, <computer>, <computer>"
        );
    }

    #[test]
    fn a_commands_words_are_hidden_unless_they_are_public() {
        let mut secrets = Secrets::new("Restart a failed worker");
        secrets.learn_from_settings("on_event = 'tell -p hunter a1-b2 \"worker failed\"'");
        assert_eq!(
            secrets.hide("worker 0 failed: Hunter a1-b2"),
            "worker 0 failed: <hidden> <hidden>"
        );
    }
}
