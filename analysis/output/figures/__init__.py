"""The figures, a file each. Each is laid out once as a `Drawing`, which `svg` and `pdf` render.

matplotlib's axes cost tens of milliseconds each and a report has hundreds of panels, so `panel` places the ticks.
"""
