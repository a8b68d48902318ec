"""The script that runs in fairseq's environment: `bridge.py CHECKPOINT FOLDER SEED [USER_DIR]`.

Unless SEED is empty, the model gets untrained weights. It answers with a line of JSON that describes the model. Then,
for each line that it is sent, it turns the inputs in FOLDER/inputs.npz into FOLDER/layers.npy and answers again. It
imports nothing of echolake's, and runs on Python 3.7.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any


def _load(checkpoint: str, seed: str | None, user_dir: str | None) -> tuple[Any, Any]:
    import torch
    from fairseq import checkpoint_utils, utils

    utils.import_user_module(argparse.Namespace(user_dir=user_dir))
    (model,), config, task = checkpoint_utils.load_model_ensemble_and_task([checkpoint])
    if seed:
        torch.manual_seed(int(seed))
        model = task.build_model(config.model)
    # A fine-tuned model holds the pre-trained one under this name.
    model = next((own for name, own in model.named_modules() if name.endswith("w2v_model")), model)
    if not hasattr(getattr(model, "encoder", None), "layers") or not hasattr(model, "extract_features"):
        raise SystemExit(f"{type(model).__name__} is not like wav2vec 2.0, HuBERT, data2vec or AV-HuBERT")
    return model.float().eval(), config.task


def _describe(model: Any, task: Any) -> dict[str, Any]:
    import torch

    facts = {"layers": len(model.encoder.layers), "width": model.encoder.embedding_dim}
    if hasattr(model, "feature_extractor_video"):
        modalities = sorted(getattr(task, "modalities", None) or ["audio", "video"])
        return {**facts, "modalities": modalities, "sees": True, "task": {key: str(task[key]) for key in task}}
    convolutions = [own for own in model.feature_extractor.modules() if isinstance(own, torch.nn.Conv1d)]
    return {
        **facts,
        "modalities": ["audio"],
        "sees": False,
        "sfreq": getattr(task, "sample_rate", None) or 16_000,
        "kernels": [own.kernel_size[0] for own in convolutions],
        "strides": [own.stride[0] for own in convolutions],
    }


def main() -> None:
    # Whatever fairseq prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    checkpoint, folder, seed, user_dir = [*sys.argv[1:], None][:4]
    import numpy as np
    import torch

    model, task = _load(str(checkpoint), seed, user_dir)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    model.to(device)
    outputs: list[Any] = []
    for block in model.encoder.layers:
        block.register_forward_hook(lambda _, __, output: outputs.append(output[0][:, 0].cpu()))
    print(json.dumps(_describe(model, task)), file=answers, flush=True)
    for _ in sys.stdin:
        with np.load(Path(str(folder), "inputs.npz")) as arrays, torch.no_grad():
            inputs = {name: torch.from_numpy(own).to(device) for name, own in arrays.items()}
            if "waveform" not in inputs:
                model.extract_finetune({"audio": inputs.get("audio"), "video": inputs.get("video")})
            else:
                waveform = inputs["waveform"]
                if getattr(task, "normalize", False):
                    waveform = torch.nn.functional.layer_norm(waveform, waveform.shape)
                model.extract_features(waveform, padding_mask=None, mask=False)
        np.save(Path(str(folder), "layers.npy"), torch.stack(outputs).numpy())
        outputs.clear()
        print("{}", file=answers, flush=True)


if __name__ == "__main__":
    main()
