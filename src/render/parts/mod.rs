//! Renders subagents, slash commands and rules for each agent.
