"""Commands that take several runs to answer one question."""
