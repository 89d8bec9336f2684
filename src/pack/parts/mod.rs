//! The parts of a pack that are not skills: subagents, slash commands and rules.
