"""Applications import this package. Each part loads its own libraries, so this module imports nothing.

- `newtkit.app`: define an agent and serve it to newt.
- `newtkit.client`: call newt's event API.
- `newtkit.scripted`: a model that follows a script, for tests and demos.
- `newtkit.testing`: run an agent on a real newt, in a test.
"""
