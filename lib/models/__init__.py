"""The readers of Part I and the distractor generators of Part II."""
