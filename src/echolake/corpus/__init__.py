"""Speech in audiovisual noise, from a table of speech and a table of scenes: for fine-tuning, and for experiments."""
