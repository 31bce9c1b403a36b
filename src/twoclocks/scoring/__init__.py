"""Scorers: each turns an output into a pass or a wrong answer, and says why."""
