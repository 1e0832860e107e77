"""Sweep file -> runs -> Ray Tune trials, and the command line."""
