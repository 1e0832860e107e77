"""The process that holds the store and runs Ray Tune, apart from the terminal.

Ray's output goes to its log, Ctrl-C never reaches Ray's processes, and on a cluster it outlives the terminal.
"""
