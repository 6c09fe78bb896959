"""The page of `listen --web`, and the JSON API under it."""
