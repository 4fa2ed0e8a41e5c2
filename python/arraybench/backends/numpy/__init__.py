"""One `.npy` file for each field, which NumPy reads through a memory map."""
