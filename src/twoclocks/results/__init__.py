"""What is read from a sweep's log: its units, statistics, verdicts and gates."""
