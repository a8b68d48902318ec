# The papers' design, with simulated speech, scenes and EEG. real_study.yaml has the same for real recordings.
simulated: true
trials: raw/{participant}.bdf
preset: paper
eeg:
  reference: [M1, M2]
  eog: [LEOG, REOG, UEOG, DEOG]
models:
  start: {source: checkpoints/start.pt}
  audio_only: {source: checkpoints/audio_only.pt}
  audio_visual: {source: checkpoints/audio_visual.pt}
stats:
  starting_model: start
