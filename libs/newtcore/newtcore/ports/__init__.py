"""The runner reaches the store, models, tools, the app and the feed through these interfaces."""
