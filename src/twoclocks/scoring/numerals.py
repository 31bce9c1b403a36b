# ruff: noqa: RUF001
"""The numbers in a sentence, in the ways that people and LaTeX write them."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

_MAGNITUDES = {
    **dict.fromkeys(["hundred", "百"], 100),
    **dict.fromkeys(["thousand", "tausend", "mille", "тысяч", "тысячи", "千", "천"], 10**3),
    **dict.fromkeys(["万", "萬", "만"], 10**4),
    **dict.fromkeys(["lakh", "lakhs", "लाख"], 10**5),
    **dict.fromkeys(["million", "millions", "millionen", "mio", "millones", "millón", "milioni"], 10**6),
    **dict.fromkeys(["milhões", "milhão", "млн", "миллиона", "миллионов", "миллион", "百万"], 10**6),
    **dict.fromkeys(["crore", "crores", "करोड़", "千万"], 10**7),
    **dict.fromkeys(["亿", "億", "억"], 10**8),
    **dict.fromkeys(["billion", "bn", "milliard", "milliards", "milliarden", "mrd", "млрд"], 10**9),
    "trillion": 10**12,
}
_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
# 千克, 千米 and 千瓦 are units, not thousands.
_MAGNITUDE = rf" ?(?i:({'|'.join(sorted(_MAGNITUDES, key=len, reverse=True))}))(?![a-zа-я克米瓦])"
_SCALE = re.compile(_MAGNITUDE)
_SMALLER_PART = re.compile(rf"(?<![a-z]) ?(\d{{1,4}})(?:{_MAGNITUDE})?|(?<=[a-z]) (\d{{1,3}}){_MAGNITUDE}")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![A-Za-z\d)%}-])-|(?<=[=:⟦][ ])-[ ]|(?:^|(?<=[=⟦]))-[ ]|(?<!\d[ ])\b(?:negative|minus)[ ]
            |负|マイナス)?
        (?P<currency>[$€£¥₹])?
        (?<![A-Za-z\d_])(?:
            (?P<whole>\d++)(?:[ ]{1,2}|[ ]and[ ])(?P<part>\d{1,3})/(?P<of>\d{1,3})(?![.,]?\d)
            |(?P<digits>(?:[1-9]\d{0,2}(?:[ ']\d{3}(?!\d))++|\d++|(?<!\.)(?=\.\d))(?:[.,]\d++)*+)
                (?:[eE](?P<exponent>[-+]?\d{1,3})(?!\d)
                |[ ]?/[ ]?(?P<divisor>\d++(?:,\d{3})*+(?:\.\d++)?)
                |\^(?P<power>-?\d{1,2})(?!\.?\d))?)""",
    re.VERBOSE,
)
_POINT_DECIMAL = re.compile(r"(?!0,)(?:\d{1,3}(?:,\d\d)*(?:,\d{3})+|\d*)(?:\.\d+)?")
_COMMA_DECIMAL = re.compile(r"(?:(?!0)\d{1,3}(?:\.\d{3})+|\d+)(?:,\d+)?")
_COMMA_LANGUAGE = re.compile(
    r"\b(?:ist|sind|und|beträgt|kostet|antwort|ergebnis|est|sont|donc|réponse|coûte|es|respuesta|cuesta|é|são"
    r"|resposta|è|risposta|het|antwoord|adalah|jawaban|cevap|odpowiedź|wynosi|là)\b|[а-я]{3}|\d ?€",
    re.IGNORECASE,
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"\{,\}", ","),
        (r"\*\*(?!\d)|(?<!\d)\*\*|`|(?<![^\s(])\*(?=[\w$])|(?<=\w)\*(?![\w*]| ?[\d($])", ""),  # Emphasis.
        (r"\\[dtc]?frac ?(?:\{ ?(-?)([\d.,]++) ?\}|(\d)) ?(?:\{ ?([\d.,]++) ?\}|(\d))", r" \1\2\3/\4\5"),
        (r"(?<=-) (?=[\d.,]++/)(?<!\d-.)(?<!\d -.)", ""),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"\^ ?\{?\\circ\}?", "°"),
        (r"\^[{(](-?\d++)[})]", r"^\1"),
        (r"(?<=\d) ?(?:\\times|\\cdot|[x*×·]) ?10\^\+?(-?\d{1,3})(?!\d)", r"e\1"),
        (r"(?<=[A-Za-z])\^-?\d(?!\d)", ""),  # The power of a unit.
        (r"\b(?:Rs\.?|USD|EUR|GBP|INR|US\$|R\$)(?=\d)", "$"),
        (r"\\approx", "≈"),
        (r"[~ ]+", " "),
    ]
]
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_ONES += " sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_ONES.split())} | {
    f"{tens} {ones if value else ''}".strip(): 20 + 10 * place + value
    for place, tens in enumerate(_TENS.split())
    for value, ones in enumerate(_ONES.split()[:10])
}


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number at `start:end` of its sentence. `value` is None if it has no one reading, as `1/0` or `3,5`."""

    text: str
    value: Fraction | None
    start: int = 0
    end: int = 0


def respelled(sentence: str) -> str:
    """With one spelling of fractions, powers and scientific notation, and no emphasis."""
    sentence = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS), sentence)
    sentence = re.sub("[¼-¾⅐-⅞]", _as_fraction, sentence)
    sentence = re.sub(r"(?![0-9])\d", lambda found: str(int(found[0])), sentence)
    for pattern, plain in _SPELLINGS:
        sentence = pattern.sub(plain, sentence)
    return sentence.strip()


def _as_fraction(found: re.Match[str]) -> str:
    space = "" if found.string.endswith("-", 0, found.start()) else " "
    return space + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")


def in_words(sentence: str) -> Numeral | None:
    """The number below 100 that the whole sentence spells in English."""
    words = sentence.strip(" .!*\n⟧").lower()
    value = _WORDS.get(words.replace("-", " "))
    return None if value is None else Numeral(words, Fraction(value))


def values_in(text: str) -> set[Fraction]:
    """The numbers that a text names, in digits or as single English words."""
    spelled = {Fraction(_WORDS[word]) for word in re.findall(r"[a-z]+", text.lower()) if word in _WORDS}
    return spelled | {one.value for one in numerals(respelled(text), text) if one.value is not None}


def numerals(sentence: str, reply: str = "") -> list[Numeral]:
    """The numbers in a respelled sentence. The language of the `reply` decides `3,5` and `45.000`."""
    found: list[Numeral] = []
    position = 0
    while number := _NUMBER.search(sentence, position):
        value, position = _scaled(_value(number, reply), number)
        value = -value if value and number["sign"] else value
        found.append(Numeral(sentence[number.start() : position], value, number.start(), position))
    return found


def _value(number: re.Match[str], reply: str) -> Fraction | None:
    if number[0].isdecimal():
        return Fraction(int(number[0]))
    if number["whole"]:
        part, of = int(number["part"]), int(number["of"])
        return int(number["whole"]) + Fraction(part, of) if part < of else None
    value, divisor = _decimal(number["digits"], reply), _decimal(number["divisor"] or "1", "")
    power = int(number["power"] or 1)
    if value is None or not divisor or (not value and power < 0):
        return None
    return value**power * Fraction(10) ** int(number["exponent"] or 0) / divisor


def _decimal(digits: str, reply: str) -> Fraction | None:
    spaced, digits = " " in digits, re.sub("[ ']", "", digits)
    with_point = _POINT_DECIMAL.fullmatch(digits)
    if not digits.isdecimal() and _COMMA_DECIMAL.fullmatch(digits):
        certain = spaced or digits.count(".") + digits.count(",") > 1 or bool(reply and digits[:2] == "0,")
        # Models write 1,500 for fifteen hundred in every language.
        grouped = with_point and "," in digits
        if certain or (not grouped and _COMMA_LANGUAGE.search(reply[-2000:])):
            return Fraction(digits.replace(".", "").replace(",", "."))
    return Fraction(digits.replace(",", "")) if with_point else None


def _scaled(value: Fraction | None, number: re.Match[str]) -> tuple[Fraction | None, int]:
    """The value with its magnitude, as in `4 million`, `$4M` and `3万5000`, and where that ends."""
    text, end = number.string, number.end()
    if value is None:
        return None, end
    suffix = text[end : end + 1]
    if (
        suffix in _SUFFIXES
        and (suffix == "k" or number["currency"])
        and not text[end + 1 : end + 2].isalpha()
    ):
        return value * _SUFFIXES[suffix], end + 1
    while scale := _SCALE.match(text, end):
        value, end = value * _MAGNITUDES.get(scale[1].lower(), 1), scale.end()
    while end > number.end() and (part := _SMALLER_PART.match(text, end)):
        digits, magnitude = part[1] or part[3], part[2] or part[4] or ""
        value, end = value + int(digits) * _MAGNITUDES.get(magnitude.lower(), 1), part.end()
    return value, end
