"""The workspace holds the pages that the app renders, which an agent reads as files during a turn."""
