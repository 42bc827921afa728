class LabError(Exception):
    """The lab could not be set up or run; the text says what to do."""
