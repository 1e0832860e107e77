"""Training: what is minimised (`objective`), one update (`updates`), an epoch (`steps`), a whole run (`trainer`).

`graph` captures a step, and `check` tries every run before any of them trains.
"""
