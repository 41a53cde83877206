"""Compiled loops: arrays in, arrays out. Callers pass C-ordered arrays, since each layout compiles afresh."""
