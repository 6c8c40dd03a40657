"""The model folder, the network grid, runtimes and clean-up."""
