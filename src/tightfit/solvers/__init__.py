"""Linear and conic programmes, least squares, and the proofs that make their answers safe."""
