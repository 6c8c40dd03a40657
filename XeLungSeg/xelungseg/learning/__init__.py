"""Networks, losses, training and evaluation."""
