"""Read a study's folder, and find everything that is wrong with it."""
