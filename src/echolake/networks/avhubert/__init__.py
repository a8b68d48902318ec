"""AV-HuBERT (Shi et al. 2022), which hears and sees, from checkpoints in fairseq's layout and without fairseq."""
