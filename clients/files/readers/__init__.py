"""A reader for each format but SigMF, which has a folder of its own."""
