from importlib.util import find_spec

import numpy as np
import pytest
import torch

from lib.data.triplet import Triplet
from lib.errors import UserError
from lib.models import features


@pytest.fixture(scope="module")
def frozen():
    return features.Frozen("tiny", torch.device("cpu"))


@pytest.mark.skipif(not find_spec("en_core_web_sm"), reason="needs spaCy and en_core_web_sm")
def test_spacy_tags_our_own_tokens():
    [[pos, entity, dependency, lemma]] = features.tags("en_core_web_sm", ["She flew to Paris ."])
    assert (pos, entity) == ("PRON VERB ADP PROPN PUNCT", "O O O GPE O")
    assert (dependency, lemma) == ("nsubj ROOT prep pobj punct", "she fly to Paris .")


def test_a_missing_tagger_names_the_remedy():
    with pytest.raises(UserError, match="spacy download no_such_pipeline"):
        features.tags("no_such_pipeline", ["Hello"])


def test_frozen_features_are_means_over_a_words_pieces(frozen):
    words, _ = frozen.words(["the qzx bus", "a much longer text , which pads the first one"])
    inputs = frozen.tokenizer("the qzx bus", return_tensors="pt")  # [CLS] the q ##z ##x bus [SEP]
    states = frozen.model(**inputs).last_hidden_state[0].detach().numpy()
    np.testing.assert_allclose(words, [states[1], states[2:5].mean(0), states[5]], atol=5e-3)
    vectors = frozen.sentences(["the qzx bus", ""])
    np.testing.assert_allclose(vectors["the qzx bus"], states[1:6].mean(0), atol=1e-5)
    assert not vectors[""].any()


def test_relevance_uses_the_closest_sentence(frozen):
    triplet = Triplet("q", "p", ("old maps", "the bus"), "the bus", "the bus", ("the bus", "honey"))
    [[same, other]] = frozen.relevance([triplet])
    assert other < same == pytest.approx(1)
