"""The one way to the Hugging Face Hub: the client, the retries, and errors that say what to do.

Importing this module loads neither the client library nor the network.
"""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import AfterValidator

from prebake.console import log
from prebake.errors import TerminalError, TransientError

if TYPE_CHECKING:
    import httpx2
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError

RETRY_WAITS = (1, 2, 4, 8)  # seconds
LONGEST_WAIT = 300  # the Hub's rate limits count in windows of five minutes
TIMEOUTS = {"connect": 15.0, "read": 120.0, "write": 120.0, "pool": None}
_CONFLICTS = (409, 412)  # someone else committed first
_NAME = r"\w(?:[\w.-]{0,94}\w)?"

T = TypeVar("T")


def dataset_id(text: str) -> str:
    """`owner/name`, from that or from the address of the dataset's page."""
    found = re.sub(r"^(https://(huggingface\.co|hf\.co)/|hf://)datasets/", "", text.strip()).rstrip("/")
    if not re.fullmatch(f"{_NAME}/{_NAME}", found, re.ASCII) or re.search(r"--|\.\.|\.git$", found):
        raise ValueError(f"{text!r} is not the id of a Hub dataset. Write it as owner/name.")
    return found


DatasetId = Annotated[str, AfterValidator(dataset_id)]


def call_hub(action: Callable[[HfApi], T], subject: str, advice: str) -> T:
    """Run `action`, from its start again after each passing failure. So it must be safe to repeat.

    `subject` is such as "the model a/b". `advice` is the next step if the Hub says that there is no such thing.
    """
    import httpx2

    waits = iter(RETRY_WAITS)
    while True:
        try:
            return action(_client())
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            trouble, asked_wait = _passing_trouble(error, subject, advice)
        if (wait := next(waits, None)) is None or asked_wait > LONGEST_WAIT:
            raise TransientError(f"{trouble}. Nothing is lost: check the network, and try again later.")
        log.warning("%s. Trying again in %d s.", trouble, max(wait, asked_wait))
        time.sleep(max(wait, asked_wait))


def read_dataset_file(api: HfApi, repo: str, path: str, revision: str) -> bytes:
    """A small file, with no copy left on disk. For use inside `call_hub`."""
    with open_dataset_file(api, repo, path, revision) as response:
        return response.read()


@contextmanager
def open_dataset_file(
    api: HfApi, repo: str, path: str, revision: str, start: int = 0, stop: int | None = None
) -> Iterator[httpx2.Response]:
    """For use inside `call_hub`. Unless the status is 206, the server has sent all of the file and not the range."""
    from huggingface_hub import get_session, hf_hub_url, hf_raise_for_status
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    url = hf_hub_url(repo, path, repo_type="dataset", revision=revision, endpoint=api.endpoint)
    headers = build_hf_headers(token=api.token)
    if start or stop:
        headers |= {"Range": f"bytes={start}-{stop - 1 if stop else ''}", "Accept-Encoding": "identity"}
    with get_session().stream("GET", url, headers=headers) as response:
        if response.is_error:
            response.read()  # the Hub's own words, for the message
        hf_raise_for_status(response)
        yield response


def has_token() -> bool:
    return bool(_client().token)


@dataclass(frozen=True)
class Account:
    """Whose token it is."""

    user: str
    role: str  # read, write or fineGrained
    organizations: list[str]  # those in which the user is more than a reader

    def __str__(self) -> str:
        return f"a {'fine-grained' if self.role == 'fineGrained' else self.role} token of the user {self.user}"

    def may_write_under(self, owner: str) -> bool:
        """True unless it is sure to fail: only the Hub can judge a fine-grained token."""
        owners = [name.lower() for name in (self.user, *self.organizations)]
        return self.role == "fineGrained" or (self.role != "read" and owner.lower() in owners)


def look_up_account() -> Account:
    found = call_hub(lambda api: api.whoami(), "the token's account", "Set HF_TOKEN to a current token.")
    role = found.get("auth", {}).get("accessToken", {}).get("role", "write")
    return Account(
        found["name"], role, [org["name"] for org in found.get("orgs", []) if org.get("roleInOrg") != "read"]
    )


def _client() -> HfApi:
    from huggingface_hub import HfApi, get_token

    _configure_library()
    token = get_token()  # $HF_TOKEN, else the user's login
    if token and not re.fullmatch(r"[!-~]+", token):  # the HTTP library's own error would show it
        raise TerminalError("The Hub token holds a space or a letter that no token has. Copy it to HF_TOKEN again.")
    return HfApi(token=token or False, library_name="prebake")


@cache
def _configure_library() -> None:
    from huggingface_hub import constants, set_client_factory
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    constants.HF_HUB_DISABLE_TELEMETRY = True
    set_client_factory(_http_client)
    if not sys.stderr.isatty() and constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
        disable_progress_bars()


def _http_client() -> httpx2.Client:
    from huggingface_hub.utils._http import default_client_factory

    # Set on each request, because the library passes `timeout=None`, which overrides a client's own.
    def limit_waiting(request: httpx2.Request) -> None:
        given = request.extensions.get("timeout", {})
        request.extensions["timeout"] = {phase: given.get(phase) or limit for phase, limit in TIMEOUTS.items()}

    client = default_client_factory()
    client.event_hooks["request"].append(limit_waiting)
    return client


def _passing_trouble(error: Exception, subject: str, advice: str) -> tuple[str, int]:
    """What went wrong, and the seconds that the Hub asks us to wait. Raises if trying again cannot help."""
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
            if status < 500 and status not in (408, 429, *_CONFLICTS):
                raise TerminalError(_refusal(cause, subject, advice)) from None
            news = "got another commit first" if status in _CONFLICTS else f"answered {status}"
            return f"The Hub {news} for {subject}", _asked_wait(cause.response)
        if isinstance(cause, httpx2.RequestError | json.JSONDecodeError | ConnectionError | errors.FileMetadataError):
            return f"Cannot reach the Hub for {subject} ({type(cause).__name__})", 0
        if isinstance(cause, OSError) and cause.errno:  # the disk's trouble, not the Hub's
            raise cause
        cause = cause.__cause__
    if type(error) is RuntimeError or isinstance(error, errors.LocalEntryNotFoundError):  # Xet gives no more than this
        return f"A transfer failed for {subject} ({error})", 0
    raise error


def _asked_wait(response: httpx2.Response) -> int:
    limit = re.search(r"r=0;\s*t=(\d+)", response.headers.get("RateLimit", ""))
    seconds = limit[1] if limit else response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0


def _refusal(error: HfHubHTTPError, subject: str, advice: str) -> str:
    from huggingface_hub import errors

    said = " ".join((error.server_message or "").split())[:300].rstrip(".")
    token = "Check the rights of the token" if has_token() else "There is no token: set HF_TOKEN or run `hf auth login`"
    if isinstance(error, errors.GatedRepoError):
        return f"Access to {subject} is gated. Accept its terms on its Hub page. {token}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The Hub has no such revision of {subject}. Correct `revision:`; --update-models moves a model's pin."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"The Hub does not have {subject}, or it is private. {advice} {token}."
    if error.response.status_code == 401 and has_token():
        return f"The Hub does not accept the token, so it refuses {subject}. Set HF_TOKEN to a current one."
    status = error.response.status_code
    step = f"{token}." if status in (401, 403) else advice
    return f"The Hub refuses {subject} ({status}: {said or 'no reason given'}). {step}"
