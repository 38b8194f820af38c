"""The two ways in which a record can be unreadable."""


class BadRecord(Exception):
    """The record can never be processed. It goes to the dead letters."""


class NewerFormat(Exception):
    """A later release wrote the record. The worker stops, so that an upgraded one can take it."""
