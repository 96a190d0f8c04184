"""The figures of one run, its gates and its verdict."""
