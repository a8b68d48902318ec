"""How often each test rejects in simulated studies: where its null hypothesis is true, and where it is not."""
