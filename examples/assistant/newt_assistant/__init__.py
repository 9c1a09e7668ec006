"""The demo: a personal assistant written on the app kit. Start reading at `agent.py`."""
