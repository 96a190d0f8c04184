"""From a scenario and a seed, or from a log, to messages with due times, targets and faults."""
