"""What a failure of the Hub's client means: a wait and another try, or a next step for a person."""

from __future__ import annotations

import json
import os
import re
from typing import TYPE_CHECKING, NamedTuple

from prebake.errors import TerminalError

if TYPE_CHECKING:
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError

RATE_LIMIT_WAIT = 75  # seconds, if the Hub names none: four of them outlast its window
_CONFLICTS = (409, 412)  # someone else committed first
_NO_ROOM = (402, 507)
_MAKE_ROOM = "Free some of the account's storage, in which earlier releases count, or raise its quota."


class Trouble(NamedTuple):
    """Something that may pass."""

    news: str
    wait: int = 0  # the seconds that the Hub needs


def passing_trouble(error: Exception, subject: str, advice: str) -> Trouble:
    """Raises if trying again cannot help."""
    import httpx2
    from huggingface_hub import errors

    cause: BaseException | None = error
    while cause:  # uploads and downloads wrap what happened in errors of their own
        if isinstance(cause, errors.OfflineModeIsEnabled):
            raise TerminalError(f"Cannot look up {subject} while HF_HUB_OFFLINE is set. Unset it.") from None
        if isinstance(cause, errors.HFValidationError):
            raise TerminalError(f"The Hub cannot hold {subject}: that is not a Hub id. {advice}") from None
        if isinstance(cause, errors.HfHubHTTPError):
            status = cause.response.status_code
            if status in _NO_ROOM or (status < 500 and status not in (408, 429, *_CONFLICTS)):
                raise TerminalError(_refusal(cause, subject, advice)) from None
            news = "got another commit first" if status in _CONFLICTS else f"answered {status}"
            return Trouble(f"The Hub {news} for {subject}", _asked_wait(cause.response))
        if isinstance(cause, httpx2.RequestError | json.JSONDecodeError | errors.FileMetadataError):
            return Trouble(f"Cannot reach the Hub for {subject} ({type(cause).__name__})")
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ConnectionError):  # the disk's
            raise cause
        cause = cause.__cause__
    if type(error) is RuntimeError or isinstance(error, OSError):
        return _failed_transfer(str(error), subject)
    raise error


def _failed_transfer(text: str, subject: str) -> Trouble:
    """Xet raises built-in errors, and tells what happened only in their text."""
    if disk := re.search(r"I/O error: [\w /-]+ \(os error (\d+)\)", text):
        error = OSError(int(disk[1]), f"{os.strerror(int(disk[1]))}, in the Hub client's cache for {subject}")
        if not isinstance(error, ConnectionError | TimeoutError):
            raise error from None
    if not (answer := re.search(r"HTTP status \w+ error \(((\d{3})[^)]*)\)", text)):
        said = re.sub(r"(https?://[^/\s)]+)[^\s)]*", r"\1", text)  # the rest of an address may be a signature
        return Trouble(f"A transfer failed for {subject} ({said})")
    status = int(answer[2])
    if status in (401, 403, *_NO_ROOM):
        step = _MAKE_ROOM if status in _NO_ROOM else f"{_token_step()}, and the account's storage quota."
        raise TerminalError(f"The Hub's storage refuses {subject} ({answer[1]}). {step}") from None
    return Trouble(f"The Hub's storage answered {answer[1]} for {subject}", RATE_LIMIT_WAIT if status == 429 else 0)


def _asked_wait(response: httpx2.Response) -> int:
    limit = re.search(r"r=0;\s*t=(\d+)", response.headers.get("RateLimit", ""))
    seconds = limit[1] if limit else response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else RATE_LIMIT_WAIT if response.status_code == 429 else 0


def _refusal(error: HfHubHTTPError, subject: str, advice: str) -> str:
    from huggingface_hub import errors, get_token

    status, said = error.response.status_code, " ".join((error.server_message or "").split())[:300].rstrip(".")
    if isinstance(error, errors.GatedRepoError):
        return f"Access to {subject} is gated. Accept its terms on its Hub page. {_token_step()}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The Hub has no such revision of {subject}. Correct `revision:`; --update-models moves a model's pin."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"The Hub does not have {subject}, or it is private. {advice} {_token_step()}."
    if status == 401 and get_token():
        return f"The Hub does not accept the token, so it refuses {subject}. Set HF_TOKEN to a current one."
    is_full = status in _NO_ROOM or re.search(r"\bquota\b|storage (limit|space)", said, re.I)
    step = _MAKE_ROOM if is_full else f"{_token_step()}." if status in (401, 403) else advice
    return f"The Hub refuses {subject} ({status}: {said or 'no reason given'}). {step}"


def _token_step() -> str:
    from huggingface_hub import get_token

    return "Check the rights of the token" if get_token() else "There is no token: set HF_TOKEN or run `hf auth login`"
