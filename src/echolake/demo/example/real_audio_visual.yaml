# The papers' fine-tuning. You supply the checkpoint, LRS3 and the table of scenes; the rest is the default recipe.
start: checkpoints/base_vox_iter5.pt  # from lrs3_vox/clean-pretrain
output: checkpoints/base_audio_visual.pt
modalities: [audio, video]
corpus:
  speech: lrs3  # the folder that holds pretrain, trainval and test
  scenes: scenes.tsv
  snr: 0
  leave_out: []  # the talks and noise recordings of your experiment
