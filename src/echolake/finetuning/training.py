"""The training loop. Chance depends only on the seed and a batch's number, so a saved state needs no generator's."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import torch
from accelerate.utils import broadcast
from torch import Tensor

from echolake.finetuning.batches import Batches
from echolake.finetuning.job import RECORD, Job
from echolake.finetuning.team import Team
from echolake.networks.avhubert import pickling, writing
from echolake.networks.avhubert.checkpoint import FINE_TUNED, Checkpoint
from echolake.networks.avhubert.decoder import Decoder, DecoderShape
from echolake.networks.avhubert.recogniser import Batch, Recogniser, loss
from echolake.networks.avhubert.vocabulary import PAD, Vocabulary
from echolake.schemas.problems import RunError, reading
from echolake.seeds import generator

SAVE_SECONDS = 300
_FIRST_RATE, _LAST_RATE = 0.01, 0.05  # of the peak

Row = dict[str, float]


def rate_at(update: int, updates: int, warmup: int, peak: float) -> float:
    """fairseq's tri-stage schedule without a hold: a linear rise, then an exponential fall."""
    if update < warmup:
        return peak * (_FIRST_RATE + (1 - _FIRST_RATE) * update / warmup)
    return peak * _LAST_RATE ** min(1, (update - warmup) / max(1, updates - warmup))


def _seed(seed: int, *labels: object) -> None:
    torch.manual_seed(int(generator(seed, *labels).integers(2**63)))


def starting_point(job: Job, start: Checkpoint, pieces: bytes | None = None) -> tuple[Recogniser, Vocabulary]:
    """A pre-trained model gets a new decoder, with these `pieces` or with new ones from the training split."""
    if start.kind == FINE_TUNED:
        return Recogniser(start.encoder(), start.decoder()), start.vocabulary()
    settings, texts = job.settings.decoder, [own.transcript for own in job.corpus.splits["train"].utterances]
    vocabulary = Vocabulary(pieces) if pieces else Vocabulary.learn(texts, settings.symbols)
    _seed(job.settings.seed, "decoder")
    sizes = len(vocabulary.symbols), settings.layers, start.shape.width, start.shape.feed_forward, settings.heads
    return Recogniser(start.encoder(), Decoder(DecoderShape(*sizes))), vocabulary


def batches_of(job: Job, split: str, vocabulary: Vocabulary, noisy: float | None = None) -> Batches:
    """Validation and test have the same noise whatever the seed of the training."""
    settings, training = job.settings, split == "train"
    return Batches(
        job.corpus.splits[split].utterances,
        job.mixer(split),
        vocabulary,
        settings.training.frames,
        settings.corpus.noisy if noisy is None else noisy,
        settings.seed if training else settings.corpus.seed,
        training,
    )


def _counts(logits: Tensor, batch: Batch) -> Tensor:
    """The loss, the tokens that were guessed, and all tokens."""
    counted = batch.target != PAD
    guessed = (logits.argmax(2) == batch.target) & counted
    return torch.stack([loss(logits, batch.target), guessed.sum(), counted.sum()])


class Training:
    """Every member of the team holds the same one."""

    def __init__(self, job: Job, team: Team) -> None:
        self.job, self.team, self.start = job, team, Checkpoint.read(job.start)
        self.updates, self.warmup, self.frozen = job.settings.training.phases
        with reading(job.state, "the state of an unfinished training"):
            saved = pickling.load(job.state) if job.state.exists() else {}
        self.model, self.vocabulary = starting_point(job, self.start, saved.get("pieces"))
        self.model.encoder.laid_out().feature_extractor_video.requires_grad_(job.sees)
        self.model.to(team.engine.device)
        adam = torch.optim.Adam(self.model.parameters(), betas=(0.9, 0.98), eps=1e-8, fused=True)
        self.shared, self.adam = team.engine.prepare(self.model, adam)
        self._parts = {"model": self.model, "adam": self.adam, "scaler": team.engine.scaler}
        for name, part in self._parts.items():
            if part and saved.get(name):
                part.load_state_dict(saved[name])
        self.done: int = saved.get("done", 0)
        self.history: list[Row] = saved.get("history", [])
        self.best: dict[str, Any] = saved.get("best", {})
        self.counts: Tensor = saved.get("counts", torch.zeros(3, dtype=torch.float64))  # since the last validation
        self.batches, self.validation = (batches_of(job, split, self.vocabulary) for split in ("train", "validation"))

    def run(self) -> Iterator[Row | None]:
        """Train to the end and write the checkpoint. After each update, yield its validation if it had one."""
        settings, engine = self.job.settings.training, self.team.engine
        if not self.history:
            yield self._validate()
        numbers = (number for update in range(self.done, self.updates) for number in self.team.share(self._of(update)))
        stream, saved = self.batches.load(numbers, engine.device, self.team.loaders), time.monotonic()
        while self.done < self.updates:
            self._update(stream)
            row = None if self.done % settings.validate_every and self.done < self.updates else self._validate()
            if engine.is_main_process and (row or time.monotonic() - saved > SAVE_SECONDS):
                self._save()
                saved = time.monotonic()
            yield row
        if engine.is_main_process:
            self._write()
        engine.wait_for_everyone()

    def _of(self, update: int) -> range:
        count = self.job.settings.training.batches
        return range(update * count, (update + 1) * count)

    def _update(self, stream: Iterator[Batch]) -> None:
        engine, numbers = self.team.engine, self._of(self.done)
        clips, own = sum(len(self.batches.members(number)) for number in numbers), self.team.share(numbers)
        total = torch.zeros(3, device=engine.device)
        self.shared.train()
        for number, batch in zip(own, stream, strict=False):
            _seed(self.job.settings.seed, "dropout", number)
            with nullcontext() if number == own[-1] else engine.no_sync(self.shared):
                counts = _counts(self.shared(batch, self.done < self.frozen), batch)
                # DDP takes the mean over the processes.
                engine.backward(counts[0] * engine.num_processes / clips)
            total += counts.detach()
        self.counts = self.counts + engine.reduce(total).cpu()
        if not self.counts.isfinite().all():
            raise RunError(f"the loss is no number at update {self.done + 1}. Lower training.rate, or use float32.")
        for group in self.adam.param_groups:
            group["lr"] = rate_at(self.done, self.updates, self.warmup, self.job.settings.training.rate)
        self.adam.step()
        self.adam.zero_grad()
        self.done += 1

    @torch.no_grad()
    def _validate(self) -> Row:
        engine = self.team.engine
        broadcast(list(self.model.eval().buffers()))
        total = torch.zeros(3, dtype=torch.float64, device=engine.device)
        for batch in self.validation.load(
            self.team.share(range(len(self.validation))), engine.device, self.team.loaders
        ):
            total += _counts(self.model(batch), batch)
        row: Row = {"update": self.done}
        for name, counts in (("train", self.counts), ("validation", engine.reduce(total))):
            row[f"{name}_loss"], row[f"{name}_token_accuracy"] = (counts[:2] / counts[2]).tolist()
        self.history.append(row)
        self.counts = torch.zeros_like(self.counts)
        # While it is frozen, the encoder that a study would read is still the starting one.
        tuned = self.done > self.frozen or self.frozen == self.updates
        if tuned and row["validation_token_accuracy"] >= self.best.get("accuracy", 0):
            weights = {key: own.to("cpu", copy=True) for key, own in self.model.state_dict().items()}
            self.best = {"update": self.done, "accuracy": row["validation_token_accuracy"], "model": weights}
        return row

    def _save(self) -> None:
        state = {name: part and part.state_dict() for name, part in self._parts.items()}
        progress = {"done": self.done, "history": self.history, "best": self.best, "counts": self.counts}
        pickling.save(state | progress | {"pieces": self.vocabulary.model}, self.job.state)

    def _write(self) -> None:
        job = self.job
        self.model.load_state_dict(self.best["model"])
        packages = {name: version(name) for name in ("echolake", "torch", "accelerate", "sentencepiece")}
        record = {"inputs": job.inputs, "history": self.history, "kept": self.best["update"], "packages": packages}
        job.output.parent.mkdir(parents=True, exist_ok=True)
        writing.write_fine_tuned(
            self.start,
            self.model,
            self.vocabulary,
            job.settings.modalities,
            record["kept"],
            {RECORD: record},
            job.output,
        )
