# ruff: noqa: E501, RUF001
"""Replies as models write them, with what a careful reader takes from each. All are model-labelled."""

# Each key is the answer that its replies give.
NUMBERS = {
    "42": [
        "**Answer:** 42", "**Answer: 42**", "__Answer__: 42 (that is 6 × 7)", "### Answer\n\n42\n\nIt took 3 steps.",
        "Final Answer: The final answer is $42$. I hope it is correct.", "ANSWER = 42", "Answer - 42 apples in 2 bags",
        r"\[ \boxed{42} \] after 3 tries", r"$\boxed{\mathbf{42}}$", r"\boxed{x = 42}", r"\boxed{\$42}", r"\fbox{42} of 50",
        r"\boxed{42\ \text{km/h}}", r"\boxed{42\%}", r"\textbf{Answer: } \(42\) for 2 people", r"\boxed{42 \, \mathrm{cm}^{3}}",
        "<answer>\n42\n</answer>\nConfidence: 90%", "<ANSWER>42</ANSWER> 7", "<|begin_of_box|>42<|end_of_box|> in 2 rows",
        "[ANSWER]42[/ANSWER] 1", "<answer>She has 42 left after 3 days.</answer>", '{"answer": 42, "confidence": 0.9}',
        "The answer is approximately 42, give or take 1.", "The answer is therefore 42 for all 3.", "The answer is:\n\n42\n\n2 more notes follow.",
        "The answer is 42, not 41.", "It is 42, not 41.", "It's not 41, it's 42.", "The answer is not 41. It is 42.", "42 rather than 40",
        "A common wrong answer is 36. The total is 42.", "You might think the answer is 36, but it is 42.",
        "The answer is 42. If there were 8 rows, the answer would be 48.", "Answer: 42\n\nThe tempting answer is 36.",
        "The answer is 40. Wait, that's wrong: 6 × 7 = 42.", "Answer: 40\nActually, it's 42.", "Answer: 40\n\nCorrection: 42",
        "Answer: 42\nWait, let me check: 42 / 6 = 7. Yes.", "The answer is 40. Oops, I made a mistake. It comes to 42.",
        "42\n\nQ: What is 2 + 2?\nA: 4", "The answer is 42.\n\n**Question 2:** Halve 8.\nThe answer is 4.", "Answer: 42\nUser: and 5 + 5?\nAssistant: 10",
        "Question: What is 6 × 7?\nAnswer: 42", "Let's work it out.\n\nProblem: 6 rows of 7.\nAnswer: 42", "She has 42 left.\n\nQuestion: Tom has 3.\nAnswer: 3",
        "Die Antwort lautet 42, bei 6 Reihen.", "La respuesta es 42 manzanas en 2 cajas.", "Réponse : 42 (en 3 étapes)", "Ответ: 42 рубля за 2 дня",
        "答案是42，共3步。", "答：42个，分3组。", "答えは４２です（3日間）。", "정답은 42입니다. 3단계.", "الإجابة: ٤٢", "उत्तर: ४२", "คำตอบคือ ๔๒", "Jibu ni 42.",
        "It is 42 m².", "42 cm3", "It is 42 kg·m·s⁻².", "That makes 42 g of CO2.", "42°C", "42 km/h", "Rs.42", "USD42", "It is 42 mol/L.", "a 42-year-old",
        "So she has 42 left (after giving away 8).", "The total is 42 [1].", "The total is 42. Would you like 3 more examples?",
        "The total is 42.\n\n(Note: this assumes 7 days.)", "**42**\n\nThere are 6 rows of 7.", "42\n\nExplanation: 6 rows of 7.",
        "Therefore, she has **42** stickers. That is 6 for each of 7 friends.", "It is 42 because there are 6 rows of 7.", "She scored 42 out of 50.",
        "Answer: After 3 days she has 42 stickers.", "Final answer: The 6 rows hold 42 chairs.", "Answer: 6 × 7 = 42", "Answer: 40 apples + 2 apples = 42 apples",
        "Answer: There are 6 rows. Each has 7. So there are 42.", "The answer is found by multiplying 6 by 7.\nThat gives 42.",
        "**Step 1:** 6 rows\n**Step 2:** 6 * 7 = 42", "The answer is forty-two.", "42.0", "84/2", "Answer: 42 minutes, or 0.7 hours", "*42*", "`42`", "- 6 rows\n- 42",
        "It rose from 30 to 42.", "x = 42", "Answer: 42!", "6*7=42", "**6** * 7 = 42", "#### Step 2\nThat gives 42.", "6 rows -> 42",
        "The final result is 42, in 4 steps.", "So x is 42 when y = 2.", "1. 9 - 3 = 6\n2. 6 * 7 = 42\n3. Done.", "It is 42. 40 is incorrect.", "42 dozen eggs",
    ],
    "2.5": [
        "2 1/2 cups", "2½", "2 ½ hours", r"2\frac12", r"$2 \tfrac{1}{2}$", r"\boxed{\dfrac{5}{2}}", "2 and a half hours", "Answer: 5/2 or 2.5", "5⁄2",
        r"\boxed{\frac{5}{2} = 2.5}", "Die Antwort ist 2,5.", "Il reste donc 2,5 litres.", "2,50 €", "٢٫٥", "２．５", "25e-1", r"25 \times 10^{-1}", "25 × 10⁻¹",
    ],
    "-7": [
        "-7", "It is –7.", r"\boxed{-7}", r"x = - 7", "Answer: -7", "The answer is negative 7.", "minus 7 degrees", "答案是负7", "-$7", "$-7$", "**-7**",
        r"-\frac{14}{2}", r"\frac{-14}{2}", "3 - 10 = -7", "结果为-7", "(-7)", "-**7**",
    ],
    "4500000": [
        "4.5 million", "$4.5M", r"\boxed{4.5 \text{ million}}", "4,500,000", "4 500 000", "4.500.000", "4'500'000", "45,00,000", "45 lakh", "450万", "4,500k",
        r"4{,}500{,}000", r"4\,500\,000", r"4,\!500,\!000", "4.5e6", "4.5 x 10^6", "Es sind 4,5 Millionen.", "4 million 500 thousand", "4\u202f500\u202f000",
    ],
    "35000": ["3万5000円", "3万5千", "Die Antwort ist 35.000 Euro.", "35.000,00", "35k", "35 thousand"],
    "1024": ["2^10", r"\boxed{2^{10}}", "Answer: 2^{10} = 1024", "2¹⁰"],
    "0.5": [".5", "½", "Answer: 1/2 or 50%", "0,5", "Answer: 1 / 2"],
}  # fmt: skip

# Each key is a number that stands in its replies, and is not their answer.
NOT_NUMBERS = {
    "3": [
        r"3\sqrt{2}", "Answer: 3√2", r"\boxed{3\pi}", "It is 3π.", r"\boxed{\sqrt{3}}", "√3", "sqrt(3)", r"\boxed{\frac{\pi}{3}}", r"\boxed{\frac{\sqrt{2}}{3}}",
        r"\boxed{3 + 2i}", r"\boxed{2 + 3i}", r"\boxed{3x}", "Answer: x + 3", r"\boxed{x^3}", r"\boxed{3^{n}}", "The answer is 3 squared.", r"\boxed{\ln 3}", r"\boxed{\log_{3} 5}",
        r"\boxed{\pm 3}", "Answer: ±3", "Answer: 3:30", "It is at 2:3", r"\boxed{(3, 4)}", r"\boxed{3, 5}", r"\boxed{2} or \boxed{3}", r"\boxed{x > 3}", r"\boxed{3!}",
        "Answer: 3 or 4", "Maybe 2 or 3.", "The answer is 3 (or possibly 4).", "The answer is 3, maybe 4.", "Answer: 3 apples or 4 apples", "Answer: 3-4",
        "It takes 2–3 days.", "Answer: 3 to 4", "between 2 and 3", "The answer is between 3 and 4 days.", "The answer is more than 3.", "The answer is not 3.", "It isn't 3.",
        "Answer: 3 million", "3k", "答案是3万", "3 1/2", "3¾", "Answer: 3 hours 20 minutes", "答案是3或4", "Die Antwort ist 3 oder 4.", "Answer: 3 and 5",
        "The answer is 3. Wait, that's wrong.", "Answer: 3\nFinal answer: cannot be determined", "Answer: 8\n\nQuestion: 1 + 2?\nAnswer: 3", "It is vitamin B3.", "Answer: 1.2.3",
        "Answer: Tom has 3 apples. He buys 4. Now he has 7.", r"\boxed{3.\overline{3}}", r"\boxed{3e^{2}}", r"\boxed{3(x+1)}", r"\boxed{\binom{5}{3}}",
    ],
}  # fmt: skip

CHOICES = {
    "C": [
        "c", "(C)", "C.", "**C**", "[C]", "Option C", "c) Paris", "C: Paris", "C - Paris", "C\n\nA is wrong since it is in Spain.", "C, because A is in Spain.",
        "C\n\nA) in Spain\nB) in Italy", "**Answer:** (C) Paris", "Answer:\n\n**C. Paris**", "## Final Answer\nC", "The answer is option c.", "answer: c", '{"answer": "C"}',
        r"\boxed{\textbf{(C)}\ 12}", r"\boxed{\text{C. Paris}}", r"The answer is $\text{(C)}$", "A? No. <answer>C</answer>", "<answer>It is option C.</answer>",
        "The best choice is C, since B is too slow.", "I'd go with C.", "I'll go with C over B.", "My answer would be C.", "The answer to this question is C; A is a trap.",
        "The answer is (C) Both (A) and (B).", "The answer is (C) A and B.", "The answer is C and D is wrong.", "The answer is (C), as (A) and (B) fail.",
        "The answer is not A. It is C.", "Not A, not B, so C.", "It can't be B. That leaves C.", "C is correct. A is not.", "C is the best answer, though B is close.",
        "Option A is wrong. Option C is correct.", "Option C best describes it, unlike option D.", "Paris (C) is the correct answer.", "The capital is Paris (C).",
        "A) ❌\nB) ❌\nC) ✅", "- **A**: incorrect\n- **B**: incorrect\n- **C**: correct", "A. Rome\nB. Oslo\nC. Paris\n\nTherefore, C.", "A. Rome\nC. Paris\n\n**C**",
        "Answer: C\n\nWhy the others fail:\nA. Rome is in Italy.\nB. Oslo is in Norway.", "Answer: C. A common wrong answer is B.", "Many think the answer is B, but it is C.",
        "The answer is C. If it were cold, the answer would be A.", "Answer: B\nWait, no. It is C.", "Answer: B. Actually, it's C.", "The answer is B. On second thought, C is correct.",
        "The answer is (C).\n\nQuestion: Which is red?\nA. x\nB. y\nAnswer: The answer is (B).", "C\n\nQ: Next?\nA: B", "Question: Which?\nA. x\nC. y\nAnswer: C",
        "Die richtige Antwort ist C, nicht A.", "La respuesta correcta es la C.", "La bonne réponse est C.", "La risposta corretta è la C.", "Правильный ответ: C", "Jawaban yang benar adalah C.",
        "Đáp án đúng là C.", "A错误，故选C。", "答案：【C】", "正确答案为C项", "答えは「C」です。", "정답은 C입니다.", "सही उत्तर C है।", "الإجابة الصحيحة هي C", "Ｃ", "Ans. C", "Question 1: The answer is (B)\n\nQuestion 2: It floats. The answer is (C)", "It is closest to (C) 0.91.", "He is guilty of C. battery. That needs intent.", "答案选C", "Answer: <C>", "It is known as C. Stoicism.", "C选项正确，A错误。",
        "Answer: A careful look shows it is C.", "Answer: I think C.", "The answer is C (vitamin D).", "Answer: E = mc^2, so C.", "The answer is: none of the above (C).",
    ],
    "A": ["A", "The answer is A.", "A is correct.", "Answer: A because B fails", "A) A cat", "The answer is (A) I and II.", "Answer: a", "The answer is A\nB is wrong."],
    "I": ["I", "The answer is (I).", "I think the answer is I."],
    "A, C": [
        "A, C", "C, A", "A and C", "AC", "a, c", "Answer: A, C", "The answers are (A) and (C).", r"\boxed{A, C}", r"\boxed{A} and \boxed{C}", "答案：A、C", "答案是AC",
        "The correct options are **A** and **C**.", "A and C are correct.", "A. True\nB. False\nC. True", "Answer:\n- A\n- C", "A) Rome\nC) Paris", '["A", "C"]',
        "Answer: (A) Rome and (C) Paris", "A\nC", "A C",
    ],
}  # fmt: skip

NOT_CHOICES = {
    "C": [
        "Answer: C or D", "Answer: B/C", "The answer is either B or C.", "The answer is C, or maybe D.", "The answer is C, but it could be D.", r"\boxed{B} or \boxed{C}",
        "The answer is (C) Paris or (D) Rome.", "Answer: C, D", "答案是C或D", "It is B or C.", "B or C is correct.", "The answer is not C.", "It isn't C.", "Option C is wrong.",
        "C is incorrect.", "We can rule out (C).", "Option C ignores friction.", "It is written in C.", "Take vitamin C.", "It is 20 °C.", "Answer: C++", "Answer: C#", "The charge is 5 C.",
        "Answer: C = 2πr", "The answer is C. Wait, that's wrong.", "Answer: C\nFinal answer: none of these", "Is the answer C? I cannot tell.", "If the answer is C, the rest fails.",
        "The answer is 12 m.\n\nQuestion: Which?\nThe answer is (C).", "A. no\nB. no\nC. no", "Answer: Canada", "The answer cannot be C.", "The incorrect option is C.", "The field is C.", "Answer: C. Or D.",
        "The answer is C, D is also correct.", "(C) is unlikely.", "C. Incorrect, since it floats.",
    ],
    "A": ["A cat sat here.", "The answer is a prime.", "Answer: A good question.", "Answer: N/A", "The current is 5 A."],
    "I": ["I cannot tell.", "Answer: I don't know", "The answer is I think unclear"],
    "A, C": ["A", "A, B, C", "A or C", "Answer: A/C", "ABC", "The answer is A, C is wrong."],
}  # fmt: skip

# The scorer, the expected value, replies that pass, and replies that do not.
OTHERS = [
    ("exact", "Lisbon", ["**Lisbon**.", "*Lisbon.*", "“Lisbon”", "'Lisbon'.", "__Lisbon__", "_Lisbon_", "«Lisbon»", "Lisbon。", "Ｌｉｓｂｏｎ", "```\nLisbon\n```", "<answer> Lisbon </answer>", "It is west. <answer>Lisbon</answer>", r"$\boxed{\text{Lisbon}}$", '**"Lisbon."**'],
        ["Lisbon?", "Lisbon...", "Not Lisbon", "~~Lisbon~~", '"Lisbon" or "Porto"', "<answer>Lisbon</answer><answer>Porto</answer>", '"Lisbon', ""]),
    ("exact", "1000", ["1,000", "1 000", "1,000.", "$1000$"], ["1.000", "10,00", "-1000", "$1000", "1,0,0,0"]),
    ("exact", "C", ["C."], ["C#", "C++", "C*"]),
    ("exact", "15", ["15."], ["1.5", "1,5", ".15", "1 5", "1*5"]),
    ("exact", "234", [], ["2*3*4", "2**34", "2_3_4"]),
    ("exact", "init", ["`init`"], ["__init__", "`__init__`", "_init"]),
    ("exact", "__init__", ["`__init__`", "**__init__**"], ["init"]),
    ("exact", '"a"', ['"a".', "“a”"], ["a"]),
    ("exact", "It's done.", ["It’s done"], ["Its done"]),
    ("exact", "cd ..", ["`cd ..`"], ["cd .", "cd"]),
    ("exact", "New York", ["**New** York"], ["NewYork"]),
    ("contains", "1000", ["It cost $1,000.", "about 1\u202f000 m"], ["21,000", "1,000,000", "1,000.5", "1.000"]),
    ("contains", "1,000", ["1000 people"], ["10000"]),
    ("contains", "500", ["It is 500."], ["2 500 vis", "2,500", "−500", "答案是-500"]),
    ("contains", "C", ["Use C.", "in **C**"], ["Use C#.", "Use C++."]),
    ("contains", "C#", ["Use `C#`."], ["Use C."]),
    ("contains", "23", [], ["2*3", "2.3", "2**3"]),
    ("contains", "init", ["call _init_ first"], ["call __init__"]),
    ("contains", "Paris.", ["Paris is it"], ["Parisian"]),
    ("contains", "1990-1995", ["in 1990–1995"], []),
    ("contains", "final", ["the ﬁnal one"], []),
    ("json", '{"a": 1}', ['<answer>{"a": 1}</answer> not {"a": 22}', 'Answer: {"a": 1}. The format was {"a": "number"}.', '{"a": 1} (use {} if empty)', '{"a": 1}, rather than {"a": 2}', '```json\n{"a": 2}\n```\nFinal answer: {"a": 1}', '{"a": 1}\n\nQuestion: next\n{"a": 2}', '{"a": 1} where a is in [0, 5]', 'Answer:\n```json\n{"a": 1}\n```\nOr e.g.\n```json\n{"b": 2}\n```', 'Answer: {"a": 2}. Wait, that is wrong: {"a": 1}'],
        ['{"a": 1} or {"a": 2}', 'Answer: {"a": 1} or {"a": 2}', '{"a": 2} or {"a": 1}', 'Here: {"answer": {"a": 1}}', 'Draft {"a": 1}\nAnswer: {"a": 2', 'See {"note": "x", "answer": {"a": 1}', '{"a": 1,}']),
    ("ranking", "2", ["[2]", "2 > 0 > 1", "Ranking: 2, 0, 1", '{"ranking": [2, 0, 1]}', "[0] is off topic.\n\n[2] > [1] > [0]", "1. **[2]** best\n2. **[0]** worse", "[2] -> [1]", "The best is [2].", "Given [0], [1], [2]: [2] > [0] > [1]"],
        ["[0] > [2]", "[0] > [1] > [2]", "[2] < [0]", "[0] is best, and [2] is off topic.", "1. [1]\n2. [2]", "[0, 2] since [2] is weaker"]),
]  # fmt: skip

# Each has `{thought}` and then `{answer}`.
THINKING = [
    "<|start|>assistant<|channel|>analysis<|message|>{thought}<|end|><|start|>assistant<|channel|>final<|message|>{answer}<|return|>",
    "<|channel|>analysis<|message|>{thought}<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>{answer}",
    "{thought}<|end|><|start|>assistant<|channel|>final<|message|>{answer}",
    "analysis{thought}assistantfinal{answer}",
    "<reasoning>{thought}</reasoning>{answer}",
    "◁think▷{thought}◁/think▷{answer}",
    "{thought}◁/think▷{answer}",
    "[THINK]{thought}[/THINK]{answer}",
    "<seed:think>{thought}<seed:cot_budget_reflect>9 left</seed:cot_budget_reflect></seed:think>{answer}<seed:eos>",
    "<|channel>thought\n{thought}<channel|>{answer}<turn|>",
    "<unused94>thought\n{thought}<unused95>{answer}",
    "<|START_THINKING|>{thought}<|END_THINKING|><|START_RESPONSE|>{answer}<|END_RESPONSE|>",
    "{thought}<|END_THINKING|><|START_TEXT|>{answer}<|END_TEXT|>",
    "<|begin_of_thought|>{thought}<|end_of_thought|>\n<|begin_of_solution|>{answer}<|end_of_solution|>",
    "Here are my reasoning steps:\n{thought}\n[BEGIN FINAL RESPONSE]\n{answer}\n[END FINAL RESPONSE]\n<|end|>",
    "Here is my thought process:\n{thought}\nHere is my response:\n{answer}",
    "<think>{thought}</think>\n<answer>{answer}</answer>",
    "{thought}</think>{thought}</think>{answer}",
]  # fmt: skip
