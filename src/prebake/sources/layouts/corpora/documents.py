"""JSON that is one object, not a list of rows: keyed by file name, COCO's captions, or rows under one key."""

import json
from itertools import islice
from typing import Any

from prebake.errors import TerminalError
from prebake.guesses import shown
from prebake.media.kinds import is_media
from prebake.sources.layouts.finder import Finder
from prebake.sources.tables.limits import Keys, check_rows
from prebake.sources.tables.records import Table, TableRecord, parse_json

_KEYS_TRIED = 200


def read_document(text: str, where: str, finder: Finder) -> Table | None:
    """None for JSON lines, or a list."""
    if not (text := text.rstrip()).lstrip().startswith("{") or _is_json_lines(text.lstrip()):
        return None
    whole, kind = parse_json(text, where), None
    lists = [each for each in whole.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
    if any(finder.has(key) or is_media(key) for key in islice(whole, _KEYS_TRIED)):
        records = [(f"{where}, key {shown(key)}", _of_file(key, value)) for key, value in whole.items()]
    elif any(isinstance(value, str) and finder.names_file(value) for value in whole.values()):
        records = [(where, whole)]
    elif {"images", "annotations"} <= whole.keys():
        records, kind = _of_coco(whole, where), "COCO"
    elif len(lists) == 1 and all(isinstance(each, dict) for each in lists[0]):
        records = [(f"{where}, item {number}", each) for number, each in enumerate(lists[0], 1)]
    elif whole and all(isinstance(each, dict) for each in whole.values()):
        records = [(f"{where}, key {shown(key)}", {"id": key} | each) for key, each in whole.items()]
    else:
        records = [(where, whole)]
    check_rows(len(records), where)
    keys = Keys(where)
    for _, values in records:
        keys.add(values)
    return Table(records, may_not_fit=True, kind=kind)


def _is_json_lines(text: str) -> bool:
    first, _, rest = text.partition("\n")
    try:
        json.loads(first.strip().removesuffix(","), strict=False)
    except (ValueError, RecursionError):
        return bool(rest) and rest.lstrip().startswith("{") and not first.rstrip().endswith(("[", ":"))  # a broken one
    return bool(rest)


def _of_file(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value | {"file_name": name}
    is_text = all(isinstance(each, str | None) for each in (value if isinstance(value, list) else [value]))
    return {"file_name": name, "text" if is_text else "value": value}


def _of_coco(whole: dict[str, Any], where: str) -> list[TableRecord]:
    """Its boxes and masks have no captions, and give no rows."""
    try:
        if not (captions := [each for each in whole["annotations"] if "caption" in each]):
            return []
        images = {each["id"]: {"file_name": each["file_name"], "image_id": each["id"]} for each in whole["images"]}
        for each in captions:
            images[each["image_id"]].setdefault("text", []).append(each["caption"].strip())
    except (LookupError, TypeError, AttributeError) as error:
        raise TerminalError(
            f"{where} is not COCO's captions ({error!r}). Each needs the `image_id` of an image with a `file_name`."
        ) from None
    return [(f"{where}, image {shown(key)}", values) for key, values in images.items()]
