"""Text, JSON, CSV and single values as people save and type them, for every reader of files."""
