"""`gensweep merge`: reading the stores, and writing each run. gensweep/format/joining has the rules."""
