"""Each chapter's tables and sentences, made from the numbers of `lib.experiments`."""
