"""Both methods on your own questions: what the commands and the playground call."""

DEFAULT_MODEL, DEFAULT_SIZE = "google/flan-t5-base", "1 GB"  # prompted, so it needs no training
