"""The shapes, rivals and clock of tools/bench-recipes."""
