"""The papers' claims, and the rules that turn records into a verdict on each."""
