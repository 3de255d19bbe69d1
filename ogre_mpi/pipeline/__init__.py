"""Which stages run in which order, and what a repeated command may skip."""
