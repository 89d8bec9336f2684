//! The kinds of finding.

use serde::{Serialize, Serializer};

/// In the order that a report lists them: the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    HiddenCharacter,
    Secret,
    LoadCommand,
    Hook,
    McpServer,
    PipeToShell,
    AllowedTools,
    HiddenText,
    Binary,
    Script,
}

struct Words {
    name: &'static str,
    one: &'static str,
    many: &'static str,
    meaning: &'static str,
}

impl Rule {
    pub const ALL: [Self; 10] = [
        Self::HiddenCharacter,
        Self::Secret,
        Self::LoadCommand,
        Self::Hook,
        Self::McpServer,
        Self::PipeToShell,
        Self::AllowedTools,
        Self::HiddenText,
        Self::Binary,
        Self::Script,
    ];

    /// Whether a finding stops an install. Honest skills use everything else.
    pub fn blocks(self) -> bool {
        self == Self::HiddenCharacter
    }

    pub fn name(self) -> &'static str {
        self.words().name
    }

    /// What a finding means for someone who installs the pack.
    pub fn meaning(self) -> &'static str {
        self.words().meaning
    }

    /// `1 script`, `2 scripts`.
    pub fn count(self, number: usize) -> String {
        format!("{number} {}", if number == 1 { self.words().one } else { self.words().many })
    }

    fn words(self) -> Words {
        let words = |name, one, many, meaning| Words { name, one, many, meaning };
        match self {
            Self::HiddenCharacter => words(
                "hidden-character",
                "run of hidden characters",
                "runs of hidden characters",
                "A model reads text here that you cannot see.",
            ),
            Self::Secret => {
                words("secret", "secret", "secrets", "A key or token goes to every user, and to the model's provider.")
            }
            Self::LoadCommand => words(
                "load-command",
                "command that runs on load",
                "commands that run on load",
                "Claude Code runs the command when it loads the page, before the model reads it.",
            ),
            Self::Hook => words("hook", "hook", "hooks", "The agent runs a hook by itself whenever its event happens."),
            Self::McpServer => words(
                "mcp-server",
                "MCP server",
                "MCP servers",
                "The agent starts the server, or connects to it, and offers its tools to the model.",
            ),
            Self::PipeToShell => words(
                "pipe-to-shell",
                "download piped to a shell",
                "downloads piped to a shell",
                "The command runs whatever a server sends at the time, which no lock can pin.",
            ),
            Self::AllowedTools => words(
                "allowed-tools",
                "pre-approved tool",
                "pre-approved tools",
                "The agent may use the tool without asking you while the skill is active.",
            ),
            Self::HiddenText => words(
                "hidden-text",
                "passage of hidden text",
                "passages of hidden text",
                "A model reads it, but a rendered page does not show it.",
            ),
            Self::Binary => words(
                "binary",
                "compiled program",
                "compiled programs",
                "The agent may run it with your permissions, and you cannot read it first.",
            ),
            Self::Script => words("script", "script", "scripts", "The agent may run it with your permissions."),
        }
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
