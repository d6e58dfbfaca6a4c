"""How far prebake's release is from the script's results."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from rapidfuzz.distance import Levenshtein

Spans = dict[str, list[tuple[float, float]]]  # by recording


def of_cuts(ours: Spans, theirs: Spans) -> str:
    a, b = (
        {(name, at) for name, spans in cuts.items() for span in spans for at in range(*(round(100 * t) for t in span))}
        for cuts in (ours, theirs)
    )
    counts = [sum(map(len, cuts.values())) for cuts in (ours, theirs)]
    return f"{counts[0]} spans to silero-vad's {counts[1]}; both have {len(a & b) / len(a | b):.1%} of what either has"


def of_rows(release: Path, script: list[dict], codebooks: int) -> dict[str, str]:
    kept = {_place(row["id"]): row for row in pq.read_table(release / "data").to_pylist()}
    dropped = pq.read_table(file).to_pylist() if (file := release / "dropped.parquet").exists() else []
    scores = {_place(row["id"]): float(row["value"]) for row in dropped if row["column"] == "dnsmos"}
    scores |= {place: row["dnsmos"] for place, row in kept.items()}
    theirs = {(row["file_name"], row["offset"]): row for row in script}
    if scores.keys() != theirs.keys():
        raise SystemExit("The two did not score the same clips, so their times cannot be compared.")
    their_kept = {place for place, row in theirs.items() if "tokens" in row}
    pairs = [(kept[place], theirs[place]) for place in kept.keys() & their_kept]
    edits = sum(Levenshtein.distance(a["heard"].split(), b["heard"].split()) for a, b in pairs)
    words = sum(len(b["heard"].split()) for _, b in pairs)
    same = np.hstack([np.equal([a[f"layer_{k + 1}"] for k in range(codebooks)], b["tokens"]) for a, b in pairs])
    return {
        "Scores": f"within {max(abs(scores[place] - row['dnsmos']) for place, row in theirs.items()):.4f}",
        "Kept": f"{len(kept)} of {len(scores)} clips; they differ on {len(kept.keys() ^ their_kept)}",
        "Words": f"{1 - edits / words:.2%} of {words:,}",
        "Tokens": f"{same.mean():.3%} of {same.size:,}",
    }


def _place(id: str) -> tuple[str, float]:
    name, span = id.removeprefix("recordings/").split("#")
    return name, float(span.split("-")[0])
