"""Log triage whose answers must cite lines that exist."""
