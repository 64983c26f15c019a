"""Finding a classifier's weights: a local file, the hub's cache, or a download."""

from pathlib import Path

from edgedefense.errors import InputError, require_known
from edgedefense.specs.catalog import CLASSIFIERS

_FILE = "model.safetensors"
_LONGEST_WAIT_SECONDS = 24 * 60 * 60


def downloaded_weights(name: str) -> str | None:
    from huggingface_hub import try_to_load_from_cache

    source = CLASSIFIERS[name]
    found = try_to_load_from_cache(source.repository, _FILE, revision=source.revision)
    return found if isinstance(found, str) else None


def classifier_weights_path(name: str, chosen: Path | None = None) -> Path:
    require_known("classifier", name, CLASSIFIERS)
    if chosen:
        if not chosen.is_file():
            raise InputError(f"the classifier's weights file {chosen} does not exist")
        return chosen
    from huggingface_hub import constants, hf_hub_download, hf_hub_url

    # Behind a mirror this is often set to decades, which overflows the HTTP client's poll.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    source = CLASSIFIERS[name]
    try:
        # A cached file of a pinned revision is used without a request.
        return Path(hf_hub_download(source.repository, _FILE, revision=source.revision))
    except Exception as error:  # the hub lets its HTTP client's own exceptions through
        url = hf_hub_url(source.repository, _FILE, revision=source.revision)
        raise InputError(
            f"cannot download the weights of {name} ({type(error).__name__}). Connect to the "
            f"network, or copy {url} here and pass it with --classifier-weights FILE"
        ) from None
