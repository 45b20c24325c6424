import pytest
import torch
import transformers
from torch.testing import assert_close

from lib import data
from lib.data.triplet import Triplet
from lib.models import pretrained
from lib.models.generator import Generator, rows_of
from lib.models.search import beam_search
from lib.models.seq2seq import PretrainedGenerator

QUESTIONS = data.load("sample", "train")[:9:4]
TRIPLETS = [Triplet.of(question) for question in QUESTIONS]


def test_a_row_does_not_depend_on_its_batch():
    generator, rows = Generator.new("tiny-t5"), rows_of(TRIPLETS)
    assert generator.nll(rows) == pytest.approx([generator.nll([row])[0] for row in rows], 1e-5)


def tiny_bart(folder):
    tokenizer = pretrained.tokenizer("tiny-t5")
    sizes = {
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 16}.items()
    }
    config = transformers.BartConfig(
        vocab_size=len(tokenizer), d_model=16, init_std=0.5, decoder_start_token_id=0, **sizes
    )
    transformers.BartForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("kind", ["t5", "bart"])
@torch.no_grad()
def test_the_searchs_cache_gives_the_models_own_probabilities(kind, tmp_path):
    generator = PretrainedGenerator("tiny-t5" if kind == "t5" else tiny_bart(tmp_path))
    states, mask = generator.encode(TRIPLETS)
    stepper, end, steps = generator.stepper(states, mask), 3, iter(range(9))

    def advance(question, parents, tokens):
        """Question n ends after n + 2 tokens, so that the questions leave one by one."""
        log_probs, sources = stepper(question, parents, tokens)
        ending = question + 2 == next(steps)
        log_probs[ending] = -torch.inf
        log_probs[:, end] = torch.where(ending, 0.0, -torch.inf)
        return log_probs, sources

    searches = beam_search(advance, torch.zeros(3, dtype=torch.long), end, 3, 9, False)
    for n, ranked in enumerate(searches):
        labels = torch.tensor([one.tokens for one in ranked])
        assert labels.shape == (3, n + 2)
        given = {"encoder_outputs": (states[[n] * 3],), "attention_mask": mask[[n] * 3]}
        log_probs = generator.model(**given, labels=labels).logits.log_softmax(-1)
        expected = log_probs.gather(2, labels[..., None]).sum((1, 2))
        assert_close(torch.tensor([one.score for one in ranked]), expected, rtol=1e-4, atol=0)


def test_t5s_beams_share_one_copy_of_their_article():
    generator, copies = PretrainedGenerator("tiny-t5"), []
    generator.model.decoder.register_forward_pre_hook(
        lambda _, __, given: copies.append(len(given["encoder_hidden_states"])), with_kwargs=True
    )
    with torch.no_grad():
        generator.search(TRIPLETS, 4, 3)
    assert copies == [len(TRIPLETS)] * 3


def test_memorises_a_few_rows_and_writes_them_back_once_saved(tmp_path):
    golds = ["By the train.", "Some honey.", "Old maps."]
    rows = list(zip(TRIPLETS, golds, strict=True))
    generator = Generator.new("tiny-t5")
    optimiser = torch.optim.Adam(generator.parameters(), 0.01)
    for _ in range(300):
        if (loss := generator(rows)[0]).max() < 0.5:
            break
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()
    generator.save(tmp_path)
    assert [ranked[0] for ranked in Generator.load(tmp_path).candidates(QUESTIONS, 2, 9)] == golds
