"""The figures of one run, its gates and its verdict.

`summary` has a `target` for each target, call and page. That has a `detail` for the whole run and for each phase and
fault, and each of those has a `profile` of errors and latency. Each other file works out one field of a target.
"""
