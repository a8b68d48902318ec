"""A user directory for tests: AV-HuBERT's interface and keys, on fairseq's own transformer."""

from dataclasses import dataclass

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.models import BaseFairseqModel, register_model
from fairseq.models.wav2vec.wav2vec2 import TransformerEncoder, Wav2Vec2Config
from fairseq.tasks import FairseqTask, register_task
from torch import nn


@dataclass
class TaskConfig(FairseqDataclass):
    normalize: bool = True


@register_task("lookalike", dataclass=TaskConfig)
class Task(FairseqTask):
    pass


@register_model("lookalike", dataclass=Wav2Vec2Config)
class Model(BaseFairseqModel):
    """Its eye is no ResNet: it takes each picture's top row."""

    def __init__(self, cfg):
        super().__init__()
        width = cfg.encoder_embed_dim
        self.feature_extractor_audio = nn.ModuleDict({"proj": nn.Linear(104, width)})
        self.feature_extractor_video = nn.ModuleDict({"proj": nn.Linear(16, width)})
        self.layer_norm, self.post_extract_proj = nn.LayerNorm(2 * width), nn.Linear(2 * width, width)
        self.encoder = TransformerEncoder(cfg)

    @classmethod
    def build_model(cls, cfg, task=None):
        return cls(cfg)

    def extract_finetune(self, source):
        heard = self.feature_extractor_audio["proj"](source["audio"].transpose(1, 2))
        seen = 0 * heard
        if source["video"] is not None:
            seen = self.feature_extractor_video["proj"](source["video"][:, 0, :, 0, :16])
        return self.encoder(self.post_extract_proj(self.layer_norm(torch.cat([heard, seen], 2))))
