"""The SQLite database. `reader` needs only the standard library; `database` writes."""
