"""A sweep's summary as text, Markdown, JUnit, CSV and HTML."""
