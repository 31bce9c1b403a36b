"""Case files, and the templates that turn a case into a prompt."""
