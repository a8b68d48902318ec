"""Run by fairseq's interpreter: save a small HuBERT, and its own answer to a sound for each layer."""

import sys

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.models.hubert import HubertConfig, HubertModel
from fairseq.tasks.hubert_pretraining import HubertPretrainingConfig
from omegaconf import OmegaConf

folder = sys.argv[1]
torch.manual_seed(0)
shape = {"encoder_layers": 3, "encoder_embed_dim": 16, "encoder_ffn_embed_dim": 32, "encoder_attention_heads": 2}
model = {"_name": "hubert", "label_rate": 50, "conv_feature_layers": "[(8,10,5)] + [(8,3,2)] * 4 + [(8,2,2)] * 2"}
model.update(shape, conv_pos=8, conv_pos_groups=2, conv_bias=True, extractor_mode="layer_norm")
task = {"_name": "hubert_pretraining", "data": "/nonexistent", "labels": ["km"], "label_rate": 50, "normalize": True}
clusters = Dictionary()
clusters.add_symbol("0")
settings = OmegaConf.merge(OmegaConf.structured(HubertConfig), model)
network = HubertModel(settings, HubertPretrainingConfig(), [clusters]).eval()
history = {"criterion_name": "HubertCriterion", "optimizer_name": "FairseqAdam", "lr_scheduler_state": {}}
contents = {
    "cfg": {"model": model, "task": task},
    "model": network.state_dict(),
    "task_state": {"dictionaries": [clusters]},
    "optimizer_history": [dict(history, num_updates=1)],
    "extra_state": {"train_iterator": {"epoch": 1}},
}
torch.save(contents, f"{folder}/hubert.pt")

audio = 0.1 + 0.2 * torch.rand(1, 16000)
with torch.no_grad():
    standard = (audio - audio.mean()) / (audio.var(unbiased=False) + 1e-5).sqrt()
    layers = [network.extract_features(standard, output_layer=layer)[0][0] for layer in (1, 2, 3)]
np.savez(f"{folder}/expected.npz", audio=audio[0], layers=torch.stack(layers))
