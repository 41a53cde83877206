"""Independent answers that the tests compare with. Nothing here imports tightfit."""
