"""The stored form of a result. docs/saving.md describes it, and every later release must read it."""
