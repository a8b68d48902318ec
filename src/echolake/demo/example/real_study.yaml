# The papers' study. It becomes study.yaml in a folder with your own stimuli and recordings.
trials: raw/{participant}.bdf
preset: paper
eeg:
  reference: [M1, M2]
  eog: [LEOG, REOG, UEOG, DEOG]
models:
  pretrained: {source: checkpoints/base_vox_iter5.pt}
  audio_only: {source: checkpoints/base_audio_only.pt}
  audio_visual: {source: checkpoints/base_audio_visual.pt}
stats:
  starting_model: pretrained
