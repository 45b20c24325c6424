"""The one kind of error that is shown as a line of text, with no traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Make Jupyter show the message alone."""
        return [f"Error: {self}"]
