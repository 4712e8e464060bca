"""A tuning run: joins the search, the measuring and the store."""
