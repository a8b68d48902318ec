# A narrow model with random weights, on a simulated corpus. real_audio_only.yaml has the same for BASE and LRS3.
simulated: true
start: checkpoints/start.pt
output: checkpoints/audio_only.pt
modalities: [audio]
corpus:
  speech: corpus/speech.tsv
  scenes: corpus/scenes.tsv
  snr: 0
  noisy: 0.8  # unlike BASE, it has never heard clean speech
training:
  updates: 3000
  frozen: 0  # a random encoder has nothing to protect
  rate: 0.002
  batches: 1
  frames: 400
  validate_every: 500
decoder: {layers: 2}
beam: 10
