"""The error whose message is meant for the user."""


class AnalysisError(Exception):
    """The report cannot be made as asked. The message is one sentence with the cause and the remedy."""
