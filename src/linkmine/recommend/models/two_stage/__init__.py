"""Two-stage recommendation: candidate retrieval, then learning to rank."""
