"""Whisper's languages, by the codes and names that people type."""

import re
from typing import Any

from prebake.options import suggest

# Whisper's own code, then the language's other names.
_LANGUAGES = """
af afrikaans, am amharic, ar arabic, as assamese, az azerbaijani, ba bashkir, be belarusian, bg bulgarian,
bn bengali bangla, bo tibetan, br breton, bs bosnian, ca catalan valencian, cs czech, cy welsh, da danish, de german,
el greek, en english, es spanish castilian, et estonian, eu basque, fa persian farsi, fi finnish, fo faroese, fr french,
gl galician, gu gujarati, ha hausa, haw hawaiian, he hebrew iw, hi hindi, hr croatian, ht haitian, hu hungarian,
hy armenian, id indonesian, is icelandic, it italian, ja japanese, jw javanese jv, ka georgian, kk kazakh, km khmer,
kn kannada, ko korean, la latin, lb luxembourgish letzeburgesch, ln lingala, lo lao, lt lithuanian, lv latvian,
mg malagasy, mi maori, mk macedonian, ml malayalam, mn mongolian, mr marathi, ms malay, mt maltese, my burmese myanmar,
ne nepali, nl dutch flemish, nn nynorsk, no norwegian nb bokmål bokmal, oc occitan, pa punjabi panjabi, pl polish,
ps pashto pushto, pt portuguese, ro romanian moldavian moldovan, ru russian, sa sanskrit, sd sindhi,
si sinhala sinhalese, sk slovak, sl slovenian slovene, sn shona, so somali, sq albanian, sr serbian, su sundanese,
sv swedish, sw swahili, ta tamil, te telugu, tg tajik, th thai, tk turkmen, tl tagalog filipino fil, tr turkish,
tt tatar, uk ukrainian, ur urdu, uz uzbek, vi vietnamese, yi yiddish, yo yoruba, yue cantonese, zh chinese mandarin cmn
"""
_CODES = {name: names[0] for names in map(str.split, _LANGUAGES.split(",")) for name in names}
_CODES |= {"haitian creole": "ht", "norwegian nynorsk": "nn", "norwegian bokmål": "no"}
_WITH_REGION = re.compile(r"([a-z]{2,3})(?:[-_](?:[a-z]{2}|[a-z]{4}|\d{3}))+")  # pt-BR, zh_Hans_CN, es-419


def language_code(typed: Any) -> str | None:
    """None for `auto`."""
    if typed is False:
        raise ValueError("false is not a language. For Norwegian write 'no', in quotes; to detect it, write auto.")
    if not isinstance(typed, str):
        raise ValueError(f"{typed!r} is not a language. Give one code or name, such as hi or Hindi, or auto.")
    name = " ".join(typed.strip("<|>").lower().split())
    if name == "auto":
        return None
    tag = _WITH_REGION.fullmatch(name)
    if code := _CODES.get(tag[1] if tag else name):
        return code
    # Among codes, the nearest in spelling is just another language.
    names = [each for each in _CODES if len(each) > 3]
    advice = suggest(name, names) if len(name) > 3 else "Give its name in English, or Whisper's code for it."
    raise ValueError(f"Whisper knows no language {typed!r}. {advice}")
