"""Files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub as hub

from cavlab.networks import patience

RESNET = "timm/resnet18.a1_in1k"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DISTILGPT2 = "distilbert/distilgpt2"
REVISIONS = {
    DISTILGPT2: "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    RESNET: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    DISTILBERT: "714eb0fa89d2f80546fda750413ed43d93601a13",
}
# What the chapters use, which is fetched before they run.
FILES = {
    RESNET: ["model.safetensors"],
    DISTILBERT: ["config.json", "tokenizer_config.json", "vocab.txt", "model.safetensors"],
    DISTILGPT2: ["config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors"],
}


def fetch(repository: str, filename: str) -> str:
    """The path of a hub file, downloaded if need be. Raises OSError when it cannot be had."""
    file: dict = dict(repo_id=repository, filename=filename, revision=REVISIONS.get(repository))
    if isinstance(cached := hub.try_to_load_from_cache(**file), str):
        return cached
    blobs = Path(hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "blobs")
    # Over plain HTTP the file grows as its bytes arrive, which shows the pace.
    statement = "import os; os.environ['HF_HUB_DISABLE_XET'] = '1'; import huggingface_hub"
    statement += f"; huggingface_hub.hf_hub_download(**{file})"
    try:
        # Ask once: offline, the download itself would retry for minutes.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(**file), timeout=20).size
        patience.download(statement, name=filename, folder=blobs, size=size or 1)
        return hub.hf_hub_download(**file, local_files_only=True)
    except Exception as error:  # the hub's HTTP client has errors of its own
        raise OSError(f"{repository} is not on this computer and {patience.ADVICE}") from error
