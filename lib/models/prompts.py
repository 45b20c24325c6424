"""From questions to the prompts that an instruction-tuned model reads."""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from string import ascii_uppercase
from typing import Any

from lib.data import Question
from lib.errors import UserError
from lib.models.inputs import RIGHT, WRONG, Ids, UnknownWords

CHOOSE = "Read the text and answer the question with a letter."
JUDGE = "Read the text and say whether the proposed answer is right, with yes or no."


@dataclass(frozen=True)
class Prompt:
    """An instruction, a passage and a query. It is a prompted model's `Sample`."""

    question: Question
    instruction: str
    paragraphs: tuple[str, ...]  # those inside the window
    query: str
    replies: tuple[str, ...] = ()  # the word whose logit stands for each option, or for yes and no
    option: int | None = None  # which option, if it is judged on its own
    label: int | None = None  # the index of the correct reply
    tokens: int = 0  # before any cut

    @property
    def text(self) -> str:
        """What the model is asked."""
        return "\n\n".join([self.instruction, "\n".join(self.paragraphs), self.query])


class Prompter:
    """Turns questions into prompts that fit, and prompts into token ids."""

    def __init__(self, tokenizer: Any, max_tokens: int, causal: bool, reverse: bool) -> None:
        self.tokenizer, self.max_tokens = tokenizer, max_tokens
        self.causal, self.reverse = causal, reverse
        self.chat = causal and bool(tokenizer.chat_template)
        self._unknown = UnknownWords(tokenizer)
        special = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = re.compile("|".join(map(re.escape, sorted(special))) or "(?!)")

    def samples(self, question: Question) -> list[Prompt]:
        """One prompt, or one per option where any number of them may be right."""
        if question.multiple:
            return [self.judging(question, j) for j in range(len(question.options))]
        letters = tuple(ascii_uppercase[: len(question.options)])
        letters = letters[::-1] if self.reverse else letters
        listed = " ".join(map(". ".join, sorted(zip(letters, question.options, strict=True))))
        prompt = self.ask(question, CHOOSE, f"Options: {listed}\nAnswer:")
        return [replace(prompt, replies=letters, label=next(iter(question.correct), None))]

    def judging(self, question: Question, option: int) -> Prompt:
        """Whether one option is right."""
        query = f"Proposed answer: {question.options[option]}\nIs it right?"
        label = RIGHT if option in question.correct else WRONG
        prompt = self.ask(question, JUDGE, query)
        return replace(prompt, replies=("yes", "no"), option=option, label=label)

    def ask(self, question: Question, instruction: str, ending: str) -> Prompt:
        """A request that shows the passage and then the question."""
        return self.prompt(question, instruction, f"Question: {question.text}\n{ending}")

    def prompt(self, question: Question, instruction: str, query: str) -> Prompt:
        """Any request about a question's passage, which is cut here, once, before any erasure."""
        paragraphs = tuple(self._as_text(text) for text in question.paragraphs)
        whole = Prompt(question, instruction, paragraphs, self._as_text(query))
        starts = [0, *accumulate(map(len, paragraphs))]

        def cut(characters: int) -> Prompt:
            pairs = zip(paragraphs, starts, strict=False)
            kept = tuple(text[: characters - start] for text, start in pairs if start < characters)
            return replace(whole, paragraphs=kept)

        prompt, tokens = whole, len(self.ids(whole))
        if tokens > self.max_tokens:
            lengths = range(1, starts[-1])
            room = bisect_right(lengths, self.max_tokens, key=lambda n: len(self.ids(cut(n))))
            if not room:
                raise UserError(
                    f"Question {question.id}: the question and its options leave none of "
                    f"{self.max_tokens} tokens for the passage. Shorten them."
                )
            prompt = cut(room)
        self._unknown.check(question, self._encode(" ".join(prompt.paragraphs)))
        return replace(prompt, tokens=tokens)

    def ids(self, prompt: Prompt) -> Ids:
        """The model's input. A prompt is tokenised whole, so erasing is just asking again."""
        return tuple(self._tokenise(self._framed(prompt))["input_ids"])

    def owners(self, prompt: Prompt) -> list[int]:
        """The paragraph that each of `ids` belongs to, or -1."""
        framed = self._framed(prompt)
        first = framed.index(prompt.instruction) + len(prompt.instruction) + 2
        starts = [*accumulate((len(text) + 1 for text in prompt.paragraphs), initial=first)]
        spans = self._tokenise(framed, return_offsets_mapping=True)["offset_mapping"]
        owners = (bisect_right(starts, end - 1) - 1 for _, end in spans)
        return [i if i < len(prompt.paragraphs) else -1 for i in owners]

    def start(self, text: str) -> Ids:
        """The ids of a text that opens the model's reply."""
        line = ": " * (self.causal and not self.chat and bool(text))  # it goes on after a space
        return self._encode(line + self._as_text(text))[len(self._encode(line.strip())) :]

    def reply_ids(self, prompt: Prompt) -> list[int]:
        """The token that each reply starts with."""
        ids = [self.start(reply)[0] for reply in prompt.replies]
        words = [self.tokenizer.decode([one], skip_special_tokens=True).strip() for one in ids]
        if len(set(ids)) < len(ids) or not all(words):
            raise UserError(
                f"Question {prompt.question.id}: this model has no token of its own for each of "
                f"{', '.join(sorted(prompt.replies))}. Use fewer options, or another model."
            )
        return ids

    def _framed(self, prompt: Prompt) -> str:
        if not self.chat:
            return prompt.text
        return self.tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt.text}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,  # or a model that can think would start with that
        )

    def _tokenise(self, text: str, **options: bool) -> Any:
        return self.tokenizer(text, add_special_tokens=not self.chat, verbose=False, **options)

    def _encode(self, text: str) -> Ids:
        return tuple(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def _as_text(self, text: str) -> str:
        """A passage that mentions "</s>" must not end the prompt."""
        return self._special.sub(lambda token: " ".join(token[0]), text)
