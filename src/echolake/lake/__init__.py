"""The lake: Zarr stores whose partitions carry the fingerprint of what made them."""
