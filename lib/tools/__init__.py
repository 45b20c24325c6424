"""Both methods on your own questions: what the commands and the playground call."""
