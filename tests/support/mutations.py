"""Seeded damage to a valid file: to its bytes, its words, or the values that it holds."""

import copy
import math
import re

WORDS = [
    *",;|\t\n\r \"'\\/.#:[]{}",
    *['""', ": ", "- ", "? ", "```\n", "null", "true"],
    *["\0", "\ufeff", "\xa0", "\u2028", "\x85", "é", "e\u0301", "İ", "ß", "²", "٣", "😀", "\\ud800", "\\u0000"],
    *["", "0", "-1", "1e308", "1e-320", "1e+99", "9" * 20, "9" * 5000, "nan", "NaN", "inf", "-Infinity"],
    *["..", "../", "~/", "~nobody", "C:\\", "file://", "a.wav", "b.wav", "x" * 300, "[]", "{}", "{0}", "%s", "[/b]"],
    *["id", "text", "Text", "file_name", "audio_filepath", "offset", "duration", "split", "speaker", "path", "length"],
    *["&a ", "*a", "<<: ", "!!int ", "!!float ", "!!bool ", "!!binary ", "!!set ", "!!timestamp ", "!!map ", "---\n"],
]
NUMBERS = [0, -1, 1, 0.5, -0.0, 1e-40, 1e-320, 3e38, 1e308, 2**31, 2**63, 10**400, math.nan, math.inf, -math.inf]
VALUES = [*NUMBERS, None, True, "\ud800", [], {}, [[]], [{}], [None], [1, "a"], {"": {}}, {"path": "a.wav"}, {"min": 1}]


def mutate_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        start = random.randrange(len(data) + 1)
        new = random.choice([random.randbytes(1), b"\0", b"\xff", b"\xff\xff\xff\x7f", b"9", b"-"])
        data[start : start + len(new)] = new
    return bytes(data[: random.randrange(len(data))] if random.random() < 0.05 else data)


def mutate_text(random, text):
    words = re.findall(r"\w+(?:\.\w+)?|\W", text)
    for _ in range(random.choice([1, 1, 2, 3, 8])):
        start, other = random.randrange(len(words) + 1), random.randrange(len(words) + 1)
        new = random.choice([[random.choice(WORDS)], [random.choice(WORDS)], words[other : other + 6], []])
        words[start : start + random.choice([0, 1, 1, 4])] = new
    data = "".join(words).encode(random.choice(["utf-8"] * 12 + ["utf-16", "utf-32-be", "cp1252"]), "replace")
    return mutate_bytes(random, data) if random.random() < 0.1 else data


def mutate_values(random, document):
    document = copy.deepcopy(document)
    for _ in range(random.choice([1, 1, 2, 3])):
        if not (places := list(_places(document))):
            break
        holder, key = random.choice(places)
        donor, donated = random.choice(places)
        value = copy.deepcopy(random.choice([random.choice(VALUES), random.choice(WORDS), donor[donated]]))
        if (choice := random.random()) < 0.1:
            del holder[key]
        elif choice < 0.3 and isinstance(holder, dict):
            holder[random.choice([*WORDS, "\ud800"])] = value
        else:
            holder[key] = value
    return document


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
