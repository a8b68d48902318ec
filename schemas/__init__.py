"""What a study, its settings and its arrays are."""
