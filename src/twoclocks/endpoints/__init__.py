"""Model endpoints: how to reach one, and how to read what it answers."""
