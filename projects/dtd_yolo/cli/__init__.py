"""The `dtd` command. Each module parses, calls and prints, and imports heavy libraries late."""
