"""The form of an option: a distractor that looks unlike the answer gives the answer away."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from lib.data import Question
from lib.data.distractors import STOP_WORDS
from lib.data.triplet import tokenise
from lib.metrics.words import content, words

SPELT = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
NUMBER = re.compile(rf"\d+(?:,\d{{3}})*|\b(?:{'|'.join(SPELT)})\b", re.IGNORECASE)
NAME = r"\b[A-Z][a-z]\w+(?: [A-Z][a-z]\w+)*"
NEGATION = re.compile(r"\b(?:no|not|never|nothing|nobody|none|cannot)\b|n['’]t\b", re.IGNORECASE)
CLASSES = {
    "article": "a an the some his her their its my our your",
    "subject": "he she it they we you i there",
    "place": "at in on by near under from with after before",
    "ing": "doing having being",
}
DEBRIS = re.compile(  # an option's letter, a blank, a word said twice, and the like
    r"(?i:\W*(?:[a-e]|[ivx]+)\W*$|\W*\w+[)\]]\W*$|.*(?:_|\bof the above\b|\b(\w+) \1\b))"
    r"|.*[a-z][A-E]\b|A [A-Z]"
)
COARSE = re.compile(
    r"\b(?:\w*(?:fuck|shit|bitch|cunt|nigg|whore|slut)\w*|(?:porn|retard|sex)\w*|rap(?:e|ed|ist)s?"
    r"|(?:ass|asshole|arse|bastard|boob|cock|dick|fag|faggot|penis|piss|pussy|tit|vagina)s?)\b",
    re.IGNORECASE,
)
WHICH_IS_FALSE = re.compile(
    r"\b(?:NOT|WRONG|EXCEPT)\b|(?i:\bwhich\b.*\b(?:not|false|wrong|incorrect|untrue)\b|n't true\b"
    r"|\bnot (?:true|right|correct|mentioned)\b|\bexcept[\W_]*$)"
)


def asks_for_false(question: str) -> bool:
    """Whether the answer is the one option that does not hold, as in "Which is not true?"."""
    return bool(WHICH_IS_FALSE.search(question[-500:]))


def affirmed(question: str) -> str:
    """A question that asks for the false option, turned into one that asks for a true one."""
    if not asks_for_false(question):
        return question
    turned = re.sub(r"(?i)\s+not\b|n't\b", "", question)
    turned = re.sub(r"(?i)\b(?:false|wrong|incorrect|untrue)\b", "true", turned)
    return re.sub(r"(?i)\bexcept\b", "such as", turned)


def stands_alone(text: str) -> bool:
    """Whether an option seems to be a sentence or a title, which needs no question before it."""
    dependent = shape(text) in ("to", "because", "place")
    return text[:1].isupper() and len(text.split()) > 3 and not dependent


def counts(answer: str) -> bool:
    """Whether an answer is little more than a number."""
    return bool(NUMBER.search(answer)) and len(answer.split()) <= 3


def statement(question: str, option: str) -> str:
    """What choosing an option asserts: the sentence that it completes, or question and option."""
    if "_" in question and not question.rstrip("_. ").endswith("?"):
        return " ".join(re.sub(r"_[_\s]*", lambda _: f"{ended(option, False)} ", question).split())
    return option if stands_alone(option) else f"{question.rstrip('_ ')} {option}"


def opening(answer: str) -> str:
    """A first word that all the options should share, such as "By" or "Because", if it has one."""
    first, _, rest = answer.partition(" ")
    shared = STOP_WORDS - {"a", "an", "the", "no", "not", "doing", "having", "being"}
    return first if rest and first.lower() in shared else ""


def lead_in(question: str) -> str:
    """The start of a sentence that the options finish, as in "He went there by _ .", if any."""
    stem = re.fullmatch(r"(?:.*[.?!] )?([^_?]*[^_?\s])\s*_[_\s]*\.?\s*", question[-500:])
    return " ".join(stem[1].split()) if stem else ""


def shape(text: str) -> str:
    """A rough class of an option's first word. Options of one class read alike."""
    first = (words(text) or [""])[0]
    if first.isdigit():
        return "digits"
    for name, members in CLASSES.items():
        if first in members.split():
            return name
    ending = re.search("(?<=..)(ing|ed)$", first)
    return first if first in STOP_WORDS else ending[0] if ending else ""


def unlike(text: str, answer: str) -> int:
    """In how many ways an option looks unlike the answer: its first word, length and figures."""
    size, wanted = len(text.split()), len(answer.split())
    figures = [bool(re.search(r"\d", one)) for one in (text, answer)]
    ways = shape(text) != shape(answer), abs(size - wanted) > (wanted + 1) / 3, len({*figures}) > 1
    return sum(ways)


def fits(text: str, question: Question) -> bool:
    """Whether a text is an option of the answer's kind and length, and more than a restatement."""
    answers = [question.options[j] for j in question.correct]
    size, wanted = len(text.split()), len(answers[0].split())
    if not words(text) or (DEBRIS.match(text) and not DEBRIS.match(answers[0])):
        return False
    given = " ".join([*question.paragraphs, question.text, *answers])
    if any(word.lower() not in words(given) for word in COARSE.findall(text)):
        return False
    uncounted = counts(answers[0]) and not NUMBER.search(text)
    if not wanted / 2 - 0.5 <= size <= 1.5 * wanted + 1.5 or uncounted:
        return False
    asked = content(text) <= content(question.text) and not opening(text)
    echo = asked and bool(content(answers[0]) - content(question.text))
    return not echo and not any(restates(text, answer) for answer in answers)


def restates(text: str, other: str) -> bool:
    """Whether one text has all of the other's words, and both or neither is negated."""
    a, b = _stems(text), _stems(other)
    same_sign = bool(NEGATION.search(text)) == bool(NEGATION.search(other))
    return same_sign and (a <= b or b <= a)


def like(text: str, answer: str) -> str:
    """The text with a capital if the answer has one, and ending as the answer does."""
    text = re.sub(r"(?<=\.)[\s.]+$", "", text.lstrip(" .,:;)").rstrip(" ,:;"))
    if answer[:1].isupper():
        text = text[:1].upper() + text[1:]
    elif text.partition(" ")[0].lower() in STOP_WORDS - {"i"}:  # any other may be a name
        text = text[:1].lower() + text[1:]
    return text and ended(text, answer.endswith("."))


def ended(text: str, stop: bool) -> str:
    """The text with or without a full stop."""
    if words_end := tokenise(text).endswith(" ."):  # the stop of "p.m." is part of its word
        text = text.removesuffix(".").rstrip()
    return text + "." * (stop and (words_end or not text.endswith((".", "?", "!"))))


def other_numbers(answer: str, paragraphs: Sequence[str]) -> Iterator[str]:
    """The answer with its first number changed: to the passage's like ones, then to near ones."""
    if not (number := NUMBER.search(answer)):
        return
    value, spelt = _value(number[0]), number[0].isalpha()
    given = map(_value, NUMBER.findall(" ".join(paragraphs)))
    digits = len(str(value))
    step = 1 if 1000 < value < 2100 else 10 ** (digits - len(str(value).rstrip("0") or "0"))
    near = (value + step * n for n in (1, -1, 2, -2, 3))
    for other in dict.fromkeys([*(x for x in given if len(str(x)) == digits), *near]):
        if other != value and other > 0 and (not spelt or other <= len(SPELT)):
            text = SPELT[other - 1] if spelt else format(other, "," * ("," in number[0]))
            yield answer[: number.start()] + text + answer[number.end() :]


def other_names(answer: str, paragraphs: Sequence[str]) -> Iterator[str]:
    """The answer with one of the passage's names changed to another, the commonest first."""
    text = " ".join(paragraphs)
    common = STOP_WORDS | set(re.findall(r"\b[a-z]+\b", text))
    text, own = (
        re.sub(r"\w+", lambda word: word[0].lower() if word[0].lower() in common else word[0], one)
        for one in (text, answer)
    )
    inside = set(re.findall(rf"(?<=[a-z,] ){NAME}", text))  # a capital that no full stop explains
    names = Counter(name for name in re.findall(NAME, text) if name in inside)
    for old in [name for name in re.findall(NAME, own) if name in names][-1:]:
        others = [name for name, _ in names.most_common() if name not in answer]
        yield from (answer.replace(old, name) for name in others[:4])


def source(text: str, question: Question) -> int | None:
    """The paragraph with most of the words that only this option has, if it has half of them."""
    new = _stems(text) - _stems(f"{question.text} {question.answer}")
    shares = [len(new & _stems(paragraph)) / max(1, len(new)) for paragraph in question.paragraphs]
    return shares.index(max(shares)) if max(shares, default=0) > 0.5 else None


def _value(number: str) -> int:
    return (
        SPELT.index(number.lower()) + 1 if number.isalpha() else int(number.replace(",", "")[:18])
    )


def _stems(text: str) -> set[str]:
    """A crude stem of each word that carries meaning, with numbers as digits."""
    text = NUMBER.sub(lambda number: f"{_value(number[0])}", NEGATION.sub("", text))
    meant = {word for word in content(text) if len(word) > 1 or word.isdigit()} or set(words(text))
    return {word if word.isdigit() else (word.rstrip("es") or word)[:5] for word in meant}
