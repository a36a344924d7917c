from typing import Any


class Error(Exception):
    """Bad input, or a file or service that failed."""

    __module__ = "attn_run"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The option to change, if there is one."""
        self.results: list[Any] = []
        """If a row failed: the results of the rows before it."""
