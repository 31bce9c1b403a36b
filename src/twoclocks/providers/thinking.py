"""A model's thinking, told apart from its answer when both arrive as one text."""

import re

# How each family of models opens and closes its thinking, as patterns without groups.
_MARKS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    (r"<\w{1,12}:think>", r"</\w{1,12}:think>"),  # Seed
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    ("<unused94>(?:thought)?", "<unused95>"),  # MedGemma
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"\AHere are my reasoning steps:(?=(?s:.*)\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (  # gpt-oss
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>\s?)?(?:<\|start\|>assistant)?<\|channel\|>final[^<]{0,9}(?:<\|constrain\|>\w{1,9})?"
        r"<\|message\|>",
    ),
    (r"\Aanalysis(?=(?s:.*)assistantfinal)", "assistantfinal"),  # gpt-oss, with its special tokens dropped
]
# These are also ordinary text, so they count only as a pair that opens the reply.
_OPENING_PAIR = re.compile(
    r"\s*<reasoning>(.*?)</reasoning>|Here is my thought process:(.*?)Here is my response:", re.DOTALL
)
_MARK = re.compile("|".join(f"({opens})|({closes})" for opens, closes in _MARKS) + "|```")
_SIGNS = ("<", "[THINK]", "[/THINK]", "[BEGIN FINAL", "◁", "assistantfinal", "Here is my response:")
_ANSWER_OPENS = re.compile(r"<\|(?:START_RESPONSE|START_TEXT|begin_of_solution)\|>")
_ANSWER_ENDS = re.compile(
    r"(?:(?:<\|(?:END_RESPONSE|END_TEXT|END_OF_TURN_TOKEN|end_of_solution|return|end|im_end)\|>"
    r"|<turn\|>|<end_of_turn>|<seed:eos>|\[END FINAL RESPONSE\])\s*)+\Z"
)
_MID_SENTENCE = re.compile(r"[a-z] \0(?: [a-z]|[.,])")
_QUOTES = ("`", "'", '"')
_MOST_PASSES = 8


def split_thinking(content: str) -> tuple[str, str]:
    """The answer and the thinking. Splitting that answer again leaves it as it is."""
    thoughts: list[str] = []
    # Taking thinking out can bring another mark to the start of a line, or out of a code fence.
    for _ in range(_MOST_PASSES):
        if not any(sign in content for sign in _SIGNS):
            break
        answer, found = _split_once(content)
        if not found and not _ANSWER_OPENS.match(answer):
            break
        content = _without_frame(answer.strip())
        thoughts += found
    return content, "\n".join(thoughts).strip()


def _without_frame(answer: str) -> str:
    """The answer without the special tokens that some models put around it."""
    if opens := _ANSWER_OPENS.match(answer):
        answer = answer[opens.end() :]
    ends = _ANSWER_ENDS.search(answer, max(len(answer) - 100, 0))
    return answer[: ends.start() if ends else None].strip()


def _split_once(content: str) -> tuple[str, list[str]]:
    """A mark in quotes, in a code fence or in the middle of a sentence is part of the answer."""
    if pair := _OPENING_PAIR.match(content):
        return content[pair.end() :], [pair[1] or pair[2] or ""]
    answer: list[str] = []
    thoughts: list[str] = []
    opening: re.Match[str] | None = None
    start, fenced, quoted, last_fence = 0, False, False, content.rfind("```")
    for mark in _MARK.finditer(content):
        group = mark.lastindex or 0  # Odd for a mark that opens, and the next number for its closing mark.
        before = content[max(mark.start() - 2, start) : mark.start()]
        after = content[mark.end() : mark.end() + 2]
        if opening:
            if group - 1 == opening.lastindex:
                answer.append(content[start : opening.start()])
                thoughts.append(content[opening.end() : mark.start()])
                start, opening = mark.end(), None
        elif not group:
            fenced = not fenced and mark.start() < last_fence
        elif group % 2:
            quoted = fenced or before.endswith(_QUOTES)
            opening = None if quoted else mark
        elif not (fenced or quoted or _is_mentioned(before, after)):
            # Some chat templates put the opening mark in the prompt, so only the closing one comes back.
            thoughts += [*answer, content[start : mark.start()]]
            answer, start = [], mark.end()
    # A mark that is never closed, in the middle of a line, is only being talked about.
    if opening and not content[start : opening.start()].rpartition("\n")[2].strip():
        answer.append(content[start : opening.start()])
        thoughts.append(content[opening.end() :])
    else:
        answer.append(content[start:])
    return "".join(answer), thoughts


def _is_mentioned(before: str, after: str) -> bool:
    in_quotes = before.endswith(_QUOTES) and before[-1] == after[:1]
    return in_quotes or bool(_MID_SENTENCE.match(f"{before}\0{after}"))
