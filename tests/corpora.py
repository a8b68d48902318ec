"""A small corpus for tests, whose words are tones, and movies with sound."""

import av
import numpy as np
import soundfile
from ruamel.yaml import YAML

from echolake.demo.example.building import write_scenes
from echolake.networks.avhubert.encoder import Shape
from echolake.networks.avhubert.writing import write_untrained
from tests.studies import write_rows

NARROW = Shape(layers=2, width=16, feed_forward=32, heads=2, position_taps=8, position_groups=4, stem=2)
TONES = {"low": 500, "middle": 1500, "high": 4000}


def tones(words):
    time = np.arange(2400) / 16000
    return np.concatenate([0.3 * np.hanning(len(time)) * np.sin(2 * np.pi * TONES[word] * time) for word in words])


def small_corpus(root, **sections):
    """Returns the file of settings. Each of `sections` is merged into them."""
    rng, rows = np.random.default_rng(0), []
    root.mkdir(parents=True, exist_ok=True)
    for number in range(60):
        words = rng.choice(list(TONES), rng.integers(1, 3))
        soundfile.write(root / f"{number}.wav", tones(words), 16000)
        rows.append(
            {"speech": f"{number}.wav", "speaker": f"={number % 10}", "transcript": " ".join(words).title() + "."}
        )
    write_rows(root / "speech.tsv", rows)
    write_scenes(root, range(6), seconds=2)
    write_untrained(NARROW, 0, root / "start.pt")
    settings = {
        "simulated": True,
        "start": "start.pt",
        "output": "checkpoints/tuned.pt",
        "corpus": {"speech": "speech.tsv", "scenes": "scenes.tsv", "snr": [5, 15]},
        "training": {"updates": 12, "frozen": 3, "rate": 0.01, "batches": 2, "frames": 32, "validate_every": 3},
        "decoder": {"layers": 1, "heads": 2},
        "beam": 3,
    }
    YAML().dump(settings, root / "tune.yaml")
    return edit(root / "tune.yaml", **sections)


def edit(config, **sections):
    settings = YAML(typ="safe").load(config)
    for name, value in sections.items():
        settings[name] = settings.get(name, {}) | value if isinstance(value, dict) and value else value
    YAML().dump(settings, config)
    return config


def write_movie(path, audio, frames=None, sfreq=16000, fps=25):
    """H.264 with AAC, as cameras and LRS3 have it; or, in Matroska, both without loss."""
    exact = path.suffix == ".mkv"
    frames = np.zeros((round(len(audio) / sfreq * fps), 16, 16), np.uint8) if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as movie:
        pictures = movie.add_stream("ffv1" if exact else "h264", fps, width=frames.shape[2], height=frames.shape[1])
        pictures.cctx.pix_fmt = "gray" if exact else "yuv420p"
        sound = movie.add_stream("pcm_f32le" if exact else "aac", sfreq, layout="mono")
        block = av.AudioFrame.from_ndarray(audio.astype(np.float32)[None], "fltp", "mono")
        block.sample_rate, block.pts = sfreq, 0
        movie.mux([*sound.encode(block), *sound.encode()])
        for frame in frames:
            movie.mux(pictures.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        movie.mux(pictures.encode())
    return path
