"""Fine-tune AV-HuBERT to recognise speech in audiovisual noise."""
