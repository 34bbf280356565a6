"""An embedding model that runs on this machine."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snaffle.errors import InputError, install_hint

if TYPE_CHECKING:
    from fastembed import TextEmbedding


class Embedder:
    def __init__(self, name: str, project: Path) -> None:
        """Load `name`: a Hugging Face repository, or a folder that may be relative to `project`."""
        self._model = _load(name, project)

    def embed(self, texts: Sequence[str]) -> list[Any]:
        """A vector of length 1 for each text, so that the product of two is their similarity."""
        vectors = self._model.embed([text.encode(errors="replace").decode() for text in texts], batch_size=16)
        return [vector / (vector @ vector) ** 0.5 for vector in vectors]


@cache
def _load(name: str, project: Path) -> "TextEmbedding":
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError as error:
        raise InputError(f"embeddings need an extra. {install_hint('embeddings')}") from error
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = project / Path(name).expanduser()
    if name.lower() not in (each["model"].lower() for each in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
    try:
        return TextEmbedding(name, HF_HUB_CACHE, specific_model_path=str(folder) if folder.is_dir() else None)
    except Exception as error:  # The library and its runtime raise many unrelated kinds.
        raise InputError(
            f'embeddings: "{name}" can\'t be loaded: {error} '
            "Name a Hugging Face repository or a folder that holds onnx/model.onnx."
        ) from error
