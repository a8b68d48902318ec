"""The families of networks that transformers runs. A new one is a class and an entry in `FAMILIES`."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray

from echolake import hub
from echolake.networks.network import Convolving, Hearing


class _Transformers(Hearing):
    @abstractmethod
    def forward(self, audio: NDArray) -> Any:
        """Return transformers' output for one window of `audio`."""

    @abstractmethod
    def get_blocks(self) -> Iterable[Any]:
        """Return the torch modules of the transformer blocks, in order."""

    def blocks(self, audio: NDArray) -> NDArray:
        """Hooks capture the outputs, because some families normalise the last entry of `hidden_states`."""
        import torch

        outputs = []

        def capture_output(module: Any, inputs: Any, output: Any) -> None:
            outputs.append(output[0] if isinstance(output, tuple) else output)

        with self.running(), ExitStack() as hooks:
            for block in self.get_blocks():
                hooks.callback(block.register_forward_hook(capture_output).remove)
            self.forward(audio)
            return torch.cat(outputs).float().cpu().numpy()


class Whisper(_Transformers):
    """Whisper's encoder, which always takes 30 s and is given silence after a shorter clip."""

    def __init__(self, pretrained: hub.Pretrained) -> None:
        self.model = pretrained.load("WhisperModel").encoder
        self.extractor = pretrained.preprocessor("WhisperFeatureExtractor")
        self.sfreq = self.extractor.sampling_rate
        self.hop = 2 * self.extractor.hop_length
        self.first = 0.0
        self.context = self.extractor.n_samples
        # Windows start on whole seconds, so that all of them sample the position table at the same phase.
        self.window_step = self.sfreq // self.hop

    def get_blocks(self) -> Iterable[Any]:
        return self.model.layers

    def forward(self, audio: NDArray) -> Any:
        mel = self.extractor(audio, sampling_rate=self.sfreq, return_tensors="pt").input_features
        return self.model(mel.to(self.model.device))


class Wav2Vec2(_Transformers, Convolving):
    def __init__(self, pretrained: hub.Pretrained, architecture: str = "AutoModel") -> None:
        self.model = pretrained.load(architecture)
        self.extractor = pretrained.preprocessor("Wav2Vec2FeatureExtractor")
        super().__init__(self.model.config.conv_kernel, self.model.config.conv_stride, self.extractor.sampling_rate)

    def get_blocks(self) -> Iterable[Any]:
        return self.model.base_model.encoder.layers

    def forward(self, audio: NDArray) -> Any:
        values = self.extractor(self.filled(audio), sampling_rate=self.sfreq, return_tensors="pt").input_values
        return self.model(values.to(self.model.device))

    def compute_logits(self, audio: NDArray) -> NDArray:
        """Return the logits (1, frame, token) of a CTC model for one window of `audio`."""
        with self.running():
            return self.forward(audio).logits.float().cpu().numpy()


# By `model_type`: the class, and the keys of the configuration that give its depth and its width.
_WAVEFORM = (Wav2Vec2, "num_hidden_layers", "hidden_size")
FAMILIES: dict[str, tuple[Any, str, str]] = {
    "whisper": (Whisper, "encoder_layers", "d_model"),
    "wav2vec2": _WAVEFORM,
    "hubert": _WAVEFORM,
    "wavlm": _WAVEFORM,
}
