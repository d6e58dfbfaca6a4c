"""Finds a feature's model, on disk or on the Hub, and pins it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prebake.console import log
from prebake.errors import TerminalError, TransientError
from prebake.features.base import Feature
from prebake.store import atomic
from prebake.store.formats import Document
from prebake.store.run import ModelFiles
from prebake.store.workspace import Workspace


class RepoListing(Document):
    """Kept beside a fetched model, so that a pinned model needs no network."""

    names: list[str]


def find_model(feature: Feature, workspace: Workspace, pinned: str | None) -> ModelFiles | None:
    if feature.local_model:
        return _local(feature, feature.local_model)
    if feature.model:
        with _hub_errors(feature.model):
            return _fetch(feature, feature.model, workspace, pinned)
    return None


def transformers_files(names: list[str]) -> list[str]:
    """A transformers model's config and weights; empty if it lacks either."""
    for pattern in (r"model(-\d+-of-\d+)?\.safetensors", r"pytorch_model(-\d+-of-\d+)?\.bin"):
        weights = [name for name in names if re.fullmatch(pattern + r"(\.index\.json)?", name)]
        if weights and "config.json" in names:
            return ["config.json", *weights]
    return []


def _local(feature: Feature, path: Path) -> ModelFiles:
    if not path.exists():
        raise TerminalError(f"The model {path} does not exist. Correct `model:`; it is relative to the recipe.")
    folder = path if path.is_dir() else path.parent
    names = sorted(each.name for each in path.iterdir() if each.is_file()) if path.is_dir() else [path.name]
    return ModelFiles(name=path.name, revision=None, folder=folder, files=feature.model_files(names))


def _fetch(feature: Feature, repo: str, workspace: Workspace, revision: str | None) -> ModelFiles:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    validate_repo_id(repo)
    if revision and (listing := workspace.model_folder(repo, revision) / ".listing.json").is_file():
        names = RepoListing.read(listing).names
    else:
        info = model_info(repo, revision=revision, timeout=60)
        revision, names = str(info.sha), sorted(file.rfilename for file in info.siblings or [])
        RepoListing(names=names).write(workspace.model_folder(repo, revision) / ".listing.json")
    folder = workspace.model_folder(repo, revision)
    files = feature.model_files([name for name in names if "/" not in name])
    for name in files:
        if not (folder / name).is_file():
            log.info("Fetching %s of %s", name, repo)
            atomic.link_or_copy(Path(hf_hub_download(repo, name, revision=revision)), folder / name)
    return ModelFiles(name=repo, revision=revision, folder=folder, files=files)


@contextmanager
def _hub_errors(repo: str) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise TerminalError(
            f"The model {repo!r} is neither a Hub id nor a path beside the recipe. Correct `model:`."
        ) from None
    except errors.RevisionNotFoundError:
        raise TerminalError(
            f"The model {repo} lacks the revision asked for. Correct `revision:`, or run with --update-models."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status not in (400, 401, 403, 404):
            raise TransientError(f"The Hub answered {status} for the model {repo}. Try again later.") from None
        raise TerminalError(
            f"The model {repo} is not a path beside the recipe, and the Hub refuses it ({status}). "
            "Check the spelling of `model:`; for a private or gated model, set HF_TOKEN."
        ) from None
    except (httpx2.TransportError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError) as error:
        raise TransientError(
            f"Cannot reach the Hub for the model {repo} ({type(error).__name__}). "
            "Check the network, or give `model:` a local path."
        ) from None
