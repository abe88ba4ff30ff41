"""The results that `cache` keeps: their keys, the files that they depend on, and the folder that holds them."""
