"""GloVe's word vectors and WordNet, each downloaded on first use."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from lib.data import sources
from lib.errors import UserError
from lib.progress import say

GloVe = Literal["6B.50d", "6B.100d", "6B.200d", "6B.300d", "840B.300d"]


def dimensions(name: GloVe) -> int:
    """The width of a GloVe release's vectors."""
    return int(name.split(".")[1].removesuffix("d"))


def glove(name: GloVe, words: Iterable[str]) -> dict[str, np.ndarray]:
    """The vectors of those `words` that have one."""
    path, size = sources.fetch(f"glove.{name.split('.')[0]}"), dimensions(name)
    wanted = {word.encode() for word in words}
    for _, lines in sources.members(path, f"glove.{name}.txt"):
        vectors = {}
        for line in lines:
            word, _, rest = line.partition(b" ")
            if word in wanted and len(values := rest.split()) == size:  # a few words hold spaces
                vectors[word.decode()] = np.array(values, dtype=np.float32)
        return vectors
    raise sources.damaged(path, f"it has no glove.{name}.txt")


def require_wordnet() -> None:
    """Make sure that NLTK finds WordNet, in its own folders or in the data folder."""
    import nltk

    folder = str(sources.folder() / "nltk_data")
    if folder not in nltk.data.path:
        nltk.data.path.append(folder)
    try:
        nltk.corpus.wordnet.ensure_loaded()
    except LookupError as error:
        say(f"Downloading WordNet (about 10 MB), which METEOR needs, to {folder}.")
        if not nltk.download("wordnet", download_dir=folder, quiet=True):
            raise UserError(
                "METEOR needs WordNet, which could not be downloaded. Check the network, point "
                "NLTK_DATA at a copy, or set meteor=false."
            ) from error
