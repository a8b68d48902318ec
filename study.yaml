# The echolake demo. Its EEG is simulated, with planted responses to five features.
simulated: true
stimuli: stimuli.tsv
trials: trials.tsv
preset: standard
seed: 0
eeg:
  reference: [M1, M2]
  eog: [LEOG, REOG, UEOG, DEOG]
models:
  whisper: {source: openai/whisper-tiny}
  wav2vec2: {source: facebook/wav2vec2-base-960h}
