"""What is shown as a line of text, with no traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Make Jupyter show the message alone."""
        return [f"Error: {self}"]


class Interrupted(KeyboardInterrupt):
    """The user stopped some work. The message says what is kept, and how to go on."""

    def _render_traceback_(self) -> list[str]:
        """Make Jupyter show the message alone."""
        return [str(self)]
