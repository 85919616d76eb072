"""Raw columns to hashed rows."""
