"""Loading, masking and the packed read store."""
