"""The one way to the Hugging Face Hub: the client, the retries, and errors that say what to do.

Importing this module loads neither the client library nor the network.
"""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import AfterValidator

from prebake import pulse
from prebake.console import log
from prebake.errors import TerminalError, TransientError
from prebake.hub_errors import passing_trouble

if TYPE_CHECKING:
    import httpx2
    from huggingface_hub import HfApi

RETRY_WAITS = (1, 2, 4, 8)  # seconds
LONGEST_WAIT = 300  # the Hub's rate limits count in windows of five minutes
TIMEOUTS = {"connect": 15.0, "read": 120.0, "write": 120.0, "pool": None}
_NAME = r"\w(?:[\w.-]{0,94}\w)?"

T = TypeVar("T")


def dataset_id(text: str) -> str:
    """`owner/name`, from that or from the address of the dataset's page."""
    found = re.sub(r"^(https://(huggingface\.co|hf\.co)/|hf://)datasets/", "", text.strip()).rstrip("/")
    if not re.fullmatch(f"{_NAME}/{_NAME}", found, re.ASCII) or re.search(r"--|\.\.|\.git$", found):
        raise ValueError(f"{text!r} is not the id of a Hub dataset. Write it as owner/name.")
    return found


DatasetId = Annotated[str, AfterValidator(dataset_id)]


def call_hub(action: Callable[[HfApi], T], subject: str, advice: str, headway: Callable[[], int] = int) -> T:
    """As `ask_hub`, in a process that is prebake's own: no request waits for ever, and there is no telemetry."""
    _configure_library()
    return ask_hub(action, subject, advice, headway)


def ask_hub(action: Callable[[HfApi], T], subject: str, advice: str, headway: Callable[[], int] = int) -> T:
    """Run `action`, from its start again after each passing failure. So it must be safe to repeat.

    `subject` is such as "the model a/b". `advice` is the next step if the Hub says that there is no such thing.
    The tries are counted afresh whenever `headway` has grown. The library stays as the process has set it up.
    """
    import httpx2

    api, waits, reached = _client(), iter(RETRY_WAITS), headway()
    while True:
        try:
            return action(api)
        except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
            trouble = passing_trouble(_in_the_hubs_words(api, error), subject, advice)
        if headway() > reached:
            waits, reached = iter(RETRY_WAITS), headway()
        if (wait := next(waits, None)) is None or trouble.wait > LONGEST_WAIT:
            step = "try again later" if trouble.wait else "check the network, and try again later"
            raise TransientError(f"{trouble.news}. Nothing is lost: {step}.")
        log.warning("%s. Trying again in %d s.", trouble.news, max(wait, trouble.wait))
        with pulse.waiting():
            time.sleep(max(wait, trouble.wait))


def _in_the_hubs_words(api: HfApi, error: Exception) -> Exception:
    """When the Hub refuses Xet a token, Xet drops its reason, such as a full quota, and its wait. So ask again."""
    import httpx2
    from huggingface_hub import get_session, hf_raise_for_status
    from huggingface_hub.errors import HfHubHTTPError

    if route := re.search(rf"domain: ({re.escape(api.endpoint)}/api/\S+/xet-\w+-token/\w+)", str(error)):
        with suppress(httpx2.RequestError):
            try:
                hf_raise_for_status(get_session().get(route[1], headers=_headers(api), timeout=TIMEOUTS["read"]))
            except HfHubHTTPError as refusal:
                return refusal
    return error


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

    url = hf_hub_url(repo, path, repo_type="dataset", revision=revision, endpoint=api.endpoint)
    headers = _headers(api)
    if start or stop:
        headers |= {"Range": f"bytes={start}-{stop - 1 if stop else ''}", "Accept-Encoding": "identity"}
    with get_session().stream("GET", url, headers=headers, timeout=TIMEOUTS["read"]) as response:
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

    token = get_token()  # $HF_TOKEN, else the user's login
    if token and not re.fullmatch(r"[!-~]+", token):  # the HTTP library's own error would show it
        raise TerminalError("The Hub token holds a space or a letter that no token has. Copy it to HF_TOKEN again.")
    return HfApi(token=token or False, library_name="prebake")


def _headers(api: HfApi) -> dict[str, str]:
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return build_hf_headers(token=api.token)


@cache
def _configure_library() -> None:
    """For the whole process, so never in a trainer's."""
    import httpx2
    from huggingface_hub import constants, get_session, set_client_factory
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    constants.HF_HUB_DISABLE_TELEMETRY = True
    hooks = get_session().event_hooks  # the library's own, which see to HF_HUB_OFFLINE
    hooks = hooks | {"request": [*hooks["request"], _limit_waiting]}
    set_client_factory(lambda: httpx2.Client(event_hooks=hooks, follow_redirects=True, timeout=None))
    if not sys.stderr.isatty() and constants.HF_HUB_DISABLE_PROGRESS_BARS is None:
        disable_progress_bars()


def _limit_waiting(request: httpx2.Request) -> None:
    """On each request, because the library passes `timeout=None`, which overrides a client's own."""
    given = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {phase: given.get(phase) or limit for phase, limit in TIMEOUTS.items()}
