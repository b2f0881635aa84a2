"""Where a model's files are: in a folder, or on the Hugging Face hub."""

from hashlib import blake2b
from importlib.util import find_spec
from pathlib import Path

from evaltap.core.errors import InputError
from evaltap.core.limits import MEBIBYTE

WEIGHTS = ("onnx/model.onnx", "model.onnx")
EXPORT = "Name a model that has `onnx/model.onnx`, or a folder made by `optimum-cli export onnx`."
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "sentence_bert_config.json")
POOLING = "1_Pooling/config.json"


def require_extra() -> None:
    if missing := [name for name in ("onnxruntime", "tokenizers", "huggingface_hub") if find_spec(name) is None]:
        raise InputError(f"Local models need {', '.join(missing)}.", "Run: pip install 'evaltap[models]'")


def folder_of(model: str) -> Path:
    """The folder itself, or the hub's copy of `owner/name` or `owner/name@revision`, downloaded once."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    name, _, revision = model.partition("@")
    wanted = [*_SETTINGS, POOLING, *WEIGHTS, *(f"{weights}_data" for weights in WEIGHTS)]
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        why = str(error).strip().partition("\n")[0].rstrip(".")
        fix = "Check its name and the connection, or give the path of a folder."
        raise InputError(f"The model `{model}` is no folder, and cannot be downloaded: {why}.", fix) from None


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def digest_of(folder: Path) -> str:
    """Tells one model from another without reading a gigabyte: training changes every part of the weights."""
    digest = blake2b(digest_size=8)
    for file in (folder / name for name in (*_SETTINGS, *WEIGHTS)):
        if file.is_file():
            with file.open("rb") as stream:
                stream.seek(file.stat().st_size // 2)
                digest.update(b"%d %s" % (stream.tell(), stream.read(MEBIBYTE)))
    return digest.hexdigest()
