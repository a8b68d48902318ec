# Every setting is optional. Those after a # are examples: take the # away to use one.
stimuli: stimuli.tsv
trials: trials.tsv  # or a pattern, which finds new recordings by itself: raw/{participant}.bdf
preset: standard  # or paper
seed: 0

clock:
  # rate: 25  # Hz of EEG, features and embeddings
  # band: [1, 10]

eeg:
  # reference: [M1, M2]
  # eog: [LEOG, REOG, UEOG, DEOG]
  # clean: false  # for recordings that are cleaned already
  # sfreq: 64  # for bare arrays, which carry no rate

# What holds for one participant only. The report's quality control shows the names to use.
participants:
  # P07: {exclude: true}
  # P03: {exclude_trials: [story2], bad_channels: [T7], remove_components: [4], latency: 0.02}

# Left empty: each built-in feature for which the table of stimuli has a column filled in.
features:
  # speech_envelope:
  # word_surprisal: {model: openai-community/gpt2}
  # pitch: {column: pitch, sfreq: 100, kind: acoustic}  # your own: one .npy a stimulus, in that column

# Left empty: the study ends at its TRFs.
models:
  # whisper: {source: openai/whisper-tiny}
  # wav2vec2: {source: facebook/wav2vec2-base-960h}

trf:
  # tmin: -0.2
  # tmax: 0.8
  # surrogates: 50

responses:
  # remove: [speech_envelope, optical_flow]  # what the residual EEG lacks

rsa:
  # window: 1  # seconds, or clip; by default 1, and less for short stimuli
  # permutations: 1000

controls:
  # untrained: false  # without this baseline, the networks take half the time

stats:
  # resamples: 1000
